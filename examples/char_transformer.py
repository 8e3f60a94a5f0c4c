"""Trains a transformer to continue a text, a byte at a time, and saves it for TensorFlow.

Stop it whenever you like: the same command goes on from the last checkpoint.
"""

import argparse
from pathlib import Path

import numpy as np
from tqdm import trange

import tenon
from tenon import Value, nn, optimizers

CONTEXT, WIDTH, HEADS, DEPTH, BATCH = 64, 128, 4, 2, 16


class Block(nn.Module):
    def __init__(self) -> None:
        self.norms = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.attention = nn.MultiHeadAttention(WIDTH, HEADS)
        self.up, self.down = nn.Dense(WIDTH, 4 * WIDTH), nn.Dense(4 * WIDTH, WIDTH)

    def __call__(self, x: Value) -> Value:
        x = x + self.attention(self.norms[0](x), causal=True)
        return x + self.down(nn.gelu(self.up(self.norms[1](x))))


class Transformer(nn.Module):
    def __init__(self) -> None:
        self.letters = nn.Embedding(256, WIDTH)
        self.positions = nn.parameter([CONTEXT, WIDTH], nn.normal_initializer())
        self.blocks = [Block() for _ in range(DEPTH)]
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Dense(WIDTH, 256)

    def __call__(self, text: Value) -> dict[str, Value]:
        x = self.letters(text) + self.positions
        for block in self.blocks:
            x = block(x)
        return {"logits": self.head(self.norm(x))}


def train(text_file: Path, out: Path, steps: int) -> None:
    text = tenon.array(np.fromfile(text_file, np.uint8), "int32")
    with nn.parameters(seed=0):
        model = Transformer()
    rate = optimizers.cosine_decay(0.003, steps, warmup_steps=steps // 20)
    optimizer = optimizers.AdamW(rate, weight_decay=0.1, decays=lambda w: w.ndim == 2, clip_norm=1)
    done = tenon.variable(0, trainable=False)
    state = {"model": model, "done": done}
    if (out / "state.index").exists():
        tenon.restore_checkpoint(state, out / "state", optimizer=optimizer)

    @tenon.function
    def step() -> Value:
        starts = tenon.random.randint(0, len(text) - CONTEXT, [BATCH, 1], seed=1)
        windows = text[starts + tenon.arange(CONTEXT + 1)]
        loss = nn.cross_entropy(model(windows[:, :-1])["logits"], windows[:, 1:]).mean()
        optimizer.minimize(loss, model)
        done.assign(done + 1)
        return loss

    with trange(int(done), steps, initial=int(done), total=steps, unit="step") as bar:
        for number in bar:
            bar.set_postfix(loss=f"{step():.3f}", refresh=False)
            if (number + 1) % 20 == 0 or number + 1 == steps:
                tenon.save_checkpoint(state, out / "state", optimizer=optimizer)
    tenon.save_model(model, out / "model", inputs={"text": tenon.Spec("int32", [None, CONTEXT])})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text_file", type=Path)
    parser.add_argument("out", type=Path, help="a folder for the checkpoint and the model")
    parser.add_argument("--steps", type=int, default=2000)
    train(**vars(parser.parse_args()))
