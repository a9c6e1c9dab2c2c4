"""What passes between the coordinator and its workers through scratch, and how often."""
