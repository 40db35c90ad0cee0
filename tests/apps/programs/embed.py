"""Chroma's default embedder on two sentences."""

import json

from chromadb.utils.embedding_functions import DefaultEmbeddingFunction

vectors = DefaultEmbeddingFunction()(["A cat sat on the mat.", "Interest rates rose again."])
print(json.dumps({"result": [vector.tolist() for vector in vectors]}))
