"""Running a model. `run` is the way in: nothing outside this folder sets a hook, or chooses between the passes."""
