"""The generator of family stories and of their counterfactual pairs."""
