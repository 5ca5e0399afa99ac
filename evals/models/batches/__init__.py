"""OpenAI's Batch API, and Anthropic's Message Batches."""
