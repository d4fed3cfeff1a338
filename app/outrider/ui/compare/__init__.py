"""The Compare page: the race, kinds of work, and finding the best draft."""
