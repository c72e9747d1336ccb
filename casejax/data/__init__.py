"""From posts and questions to arrays: vocabulary, splits, clozes, keys, counts, and the prepared data on disk."""
