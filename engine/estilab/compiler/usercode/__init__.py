"""Users' code as a whole: a function with the helpers that it calls and the objects that it reads."""
