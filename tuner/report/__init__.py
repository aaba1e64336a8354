"""Pages for people: the HTML report, and optuna-dashboard."""
