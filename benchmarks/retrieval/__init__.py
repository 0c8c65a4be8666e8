"""Program vectors on two retrieval tasks, beside TF-IDF and a sentence encoder."""
