"""Family stories: their generators, counterfactual pairs and audit."""
