"""Turning a query's views into features and codes, with caches so that nothing is done twice."""
