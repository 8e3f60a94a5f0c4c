"""Puts a classifier on a layer of a trained text encoder, such as MiniLM, and fine-tunes both.

The TFRecord files hold `tf.Example`s with the int64 features "input_ids" and "label". The encoder
takes "input_ids" and "attention_mask", and so does the SavedModel that is written.
"""

import argparse
from pathlib import Path

from tqdm import tqdm

import tenon
from tenon import nn, optimizers


def fine_tune(
    encoder: Path, records: list[Path], out: Path, layer: str, classes: int, epochs: int
) -> None:
    model = tenon.load(encoder)
    graph = model.graph
    inputs = {
        key: graph.input(f"classify_{key}", "int32", [None, None])
        for key in ("input_ids", "attention_mask")
    }
    labels = graph.input("labels", "int64", [None])

    tokens = model.layer(layer, inputs)  # [batch, positions, features]
    weights = inputs["attention_mask"].astype("float32")[:, :, None]
    sentence = (tokens * weights).sum(axis=1) / weights.sum(axis=1)
    width = sentence.shape and sentence.shape[-1]
    assert width, f"the layer {layer!r} has no fixed number of features"
    with nn.parameters(graph=graph, seed=0):
        head = nn.Dense(width, classes, name="head")
    logits = head(sentence)
    loss = nn.cross_entropy(logits, labels).mean()

    # The new layer has more to learn than the trained ones, so it takes larger steps.
    new = list(head.variables().values())
    old = [w for w in tenon.trainable_variables(loss) if w.name not in {x.name for x in new}]
    slopes = optimizers.clip_by_global_norm(tenon.gradients(loss, (new, old)), 1)
    step = tenon.group(
        optimizers.AdamW(1e-2).apply_gradients(slopes[0], new),
        optimizers.AdamW(5e-5).apply_gradients(slopes[1], old),
    )

    features = {"input_ids": [None], "label": []}  # Shorter sentences are padded with zeros.
    for epoch in range(epochs):
        batches = tenon.read_examples(records, features=features, shuffle=10_000, seed=epoch)
        for batch in (bar := tqdm(batches, f"Epoch {epoch + 1}", unit="batch")):
            ids = batch["input_ids"]
            feeds = {inputs["input_ids"]: ids, inputs["attention_mask"]: ids != 0}
            value, _ = model.session.run([loss, step], feeds | {labels: batch["label"]})
            bar.set_postfix(loss=f"{value:.3f}", refresh=False)
    tenon.save_model(model, out, inputs=inputs, outputs={"probabilities": nn.softmax(logits)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("encoder", type=Path)
    parser.add_argument("records", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--layer", default="encoder", help="whose output the classifier reads")
    parser.add_argument("--classes", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=3)
    fine_tune(**vars(parser.parse_args()))
