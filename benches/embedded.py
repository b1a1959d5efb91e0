"""Measure the embedded model beside llama.cpp, in tokens a second.

    pip install gguf
    python3 -B benches/embedded.py target/release/deputize DATA_FOLDER [--llama-bench PATH]

DATA_FOLDER is a DEPUTIZE_HOME that has the model. llama.cpp gets files of the same shape with
made-up weights, since its speed does not depend on their values: one at the same quantisation
(Q4_1), and one at Q4_0, for which it has faster code. Build it for your CPU: a packaged build may
use no vector instructions.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

import gguf
import numpy

LAYERS, WIDTH, HIDDEN, VOCABULARY, HEADS, SHARED_HEADS = 36, 2048, 11008, 128_256, 16, 4
REPEATS = 3
AGENT = json.dumps({"bare": {"description": "Answers", "prompt": "Obey.", "tools": []}})


def ours(binary: Path, data: Path, folder: Path) -> tuple[float, float]:
    """Solves seconds = start + read / reading + written / writing, from three kinds of run."""

    def run(prompt: str) -> list[float]:
        flags = ["--model=local", "--agents", AGENT, "--agent=bare", "--output-format=json"]
        env = {"HOME": str(folder), "DEPUTIZE_HOME": str(data)}
        command = [str(binary), *flags, "-p", prompt]
        printed = subprocess.check_output(command, env=env, cwd=folder, stdin=subprocess.DEVNULL)
        result = json.loads(printed)
        usage = result["usage"]
        return [1, usage["input_tokens"], usage["output_tokens"], result["duration_ms"] / 1e3]

    def once() -> tuple[float, float]:
        filler = "The quick brown fox jumps over the lazy dog. " * 51
        prompts = ["Say OK.", f"{filler}\nSay OK.", "Count from 1 to 40, with commas."]
        rows = numpy.array([run(prompt) for prompt in prompts])
        _, read, written = numpy.linalg.solve(rows[:, :3], rows[:, 3])
        return 1 / float(read), 1 / float(written)

    run("Say OK.")  # Brings the weights into memory.
    speeds = [once() for _ in range(REPEATS)]
    return statistics.median(s[0] for s in speeds), statistics.median(s[1] for s in speeds)


def write_gguf(path: Path, kind: gguf.GGMLQuantizationType) -> None:
    writer = gguf.GGUFWriter(path, "smollm3")
    writer.add_block_count(LAYERS)
    writer.add_context_length(16_384)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(SHARED_HEADS)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_vocab_size(VOCABULARY)
    writer.add_tokenizer_model("no_vocab")

    random = numpy.random.default_rng(0)

    def add(name: str, rows: int, columns: int) -> None:
        if rows == 1:
            writer.add_tensor(f"{name}.weight", numpy.ones(columns, numpy.float32))
        else:
            some = gguf.quantize(random.normal(0, 0.02, (16, columns)).astype("float32"), kind)
            writer.add_tensor(f"{name}.weight", numpy.tile(some, (rows // 16, 1)), raw_dtype=kind)

    shared = WIDTH * SHARED_HEADS // HEADS
    add("token_embd", VOCABULARY, WIDTH)
    add("output_norm", 1, WIDTH)
    for layer in range(LAYERS):
        for name, rows in [("norm", 1), ("q", WIDTH), ("k", shared), ("v", shared)]:
            add(f"blk.{layer}.attn_{name}", rows, WIDTH)
        add(f"blk.{layer}.attn_output", WIDTH, WIDTH)
        for name, rows in [("norm", 1), ("gate", HIDDEN), ("up", HIDDEN)]:
            add(f"blk.{layer}.ffn_{name}", rows, WIDTH)
        add(f"blk.{layer}.ffn_down", WIDTH, HIDDEN)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def theirs(llama_bench: str, folder: Path, kind: str) -> tuple[float, float]:
    write_gguf(folder / "model.gguf", gguf.GGMLQuantizationType[kind])
    flags = f"-m model.gguf -p 512 -n 64 -t {os.cpu_count()} -r {REPEATS} -o json".split()
    read, written = json.loads(subprocess.check_output([llama_bench, *flags], cwd=folder))
    return statistics.median(read["samples_ts"]), statistics.median(written["samples_ts"])


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the embedded model beside llama.cpp.")
    parser.add_argument("binary", type=Path, help="the release binary")
    parser.add_argument("data", type=Path, help="a DEPUTIZE_HOME that has the model")
    parser.add_argument("--llama-bench", default="llama-bench")
    options = parser.parse_args()
    row = "{}: reads {:.1f} and writes {:.1f} tokens a second"
    with tempfile.TemporaryDirectory() as name:
        speeds = ours(options.binary.resolve(), options.data.resolve(), Path(name))
        print(row.format("deputize", *speeds), flush=True)
        for kind in ("Q4_1", "Q4_0"):
            speeds = theirs(options.llama_bench, Path(name), kind)
            print(row.format(f"llama.cpp, {kind}", *speeds), flush=True)


if __name__ == "__main__":
    main()
