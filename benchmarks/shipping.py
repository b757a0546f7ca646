"""A trained run as it is served: `ask`'s latency, the server under load.

python benchmarks/shipping.py RUN QUESTIONS PHOTO_FOLDER [--seconds N]
"""

import argparse
import base64
import random
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
from workload import private_memory

import keras_vqa
from keras_vqa.photos import PhotoFolders


def load_server(folder, pairs, expected, seconds):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [sys.executable, "-m", "keras_vqa", "serve", folder, "--port", str(port)]
    server = subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True)
    try:
        next(line for line in server.stderr if "running on" in line)
        end = time.monotonic() + seconds

        def client(number):
            draws, outcomes = random.Random(number), []
            with httpx.Client(
                base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False
            ) as http:
                while time.monotonic() < end:
                    (path, question), wanted = draws.choice(list(zip(pairs, expected, strict=True)))
                    image = base64.b64encode(Path(path).read_bytes()).decode()
                    reply = http.post(
                        "/ask", json={"image": image, "question": question, "attention": True}
                    )
                    best = reply.json()["answers"][0] if reply.is_success else None
                    right = best and abs(best["score"] - max(wanted.values())) < 1e-3 > abs(
                        best["score"] - wanted[best["answer"]]
                    )
                    outcomes.append("right" if right else "crossed" if best else "failed")
            return outcomes

        with ThreadPoolExecutor(16) as pool:
            running, memory = pool.map(client, range(16)), []
            for _ in range(6):
                time.sleep(seconds / 6)
                memory.append(f"{private_memory(server.pid):.2f}")
            outcomes = [outcome for each in running for outcome in each]
    finally:
        server.terminate()
    counts = ", ".join(
        f"{outcomes.count(kind):,} {kind}" for kind in ("right", "crossed", "failed")
    )
    print(f"server, 16 clients for {seconds} s: {counts}; GB over time: {' '.join(memory)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("run", "questions", "photos"):
        parser.add_argument(name)
    parser.add_argument("--seconds", type=int, default=60)
    given = parser.parse_args()
    run, photos = keras_vqa.load(given.run), PhotoFolders(given.photos)
    chosen = random.Random(0).sample(keras_vqa.read_questions(given.questions).questions, 200)
    pairs = [(str(photos.path(photos.index.position(q.image))), q.text) for q in chosen]
    expected, latencies = [], []
    for pair in pairs:
        expected.append(dict(run.ask(*pair, top=len(run.vocabulary.answers)).answers))
        began = time.perf_counter()
        run.ask(*pair)
        latencies.append(1e3 * (time.perf_counter() - began))
    print(f"ask on a photo already seen: median {np.median(latencies):.1f} ms")
    load_server(given.run, pairs, expected, given.seconds)
