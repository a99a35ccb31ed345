"""Variants of a campaign, run at equal budgets and compared over paired seeds."""
