"""The study file, its validation, the grid, and the plan that they give."""
