"""From posts and questions to arrays: vocabulary, clozes, counts, the prepared data on disk, and batches."""
