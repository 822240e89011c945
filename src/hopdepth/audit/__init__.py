"""Whether stories' labels follow from their text, and what shortcuts they offer."""
