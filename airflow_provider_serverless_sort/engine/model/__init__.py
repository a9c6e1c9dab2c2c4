"""The model of a sort's time and cost, and the store speeds and prices that it rests on."""
