"""Questions, documents, retrieval and scoring."""
