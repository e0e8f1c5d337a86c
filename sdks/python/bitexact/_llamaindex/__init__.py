"""The LlamaIndex adapter. Importing its modules imports LlamaIndex."""
