"""The OpenAI Agents SDK's spans, as entries."""
