"""Auto: what is worth verifying, from a model of acceptance, a model of cost and a budget."""
