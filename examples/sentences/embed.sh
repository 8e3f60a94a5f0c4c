#!/bin/sh
# Joins the SavedModels `tokenizer` and `encoder` of the current folder, and embeds raw sentences.
set -e
tenon merge compose tokenizer encoder --to embedder
tenon run embedder -i 'sentences=["The quick brown fox jumps.", "Café, naïve!"]' --save embeddings.npy
