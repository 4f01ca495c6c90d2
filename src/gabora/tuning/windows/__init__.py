"""The steps of `tune`: a survey, a search over the ladder, and a descent."""
