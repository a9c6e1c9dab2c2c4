"""This folder is on the path of the launcher and of local workers, which import its modules by name."""
