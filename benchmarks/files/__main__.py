"""Checks each exporter's files against their model, and against it with one layer changed."""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import torch

from . import samples
from .catalogue import ENVIRONMENTS, EXPORTERS, INPUTS, YOLO, Check, Exporter

HERE = Path(__file__).parent.resolve()
RATE = 16_000


def python_of(environment: str) -> Path:
    """Its own packages go ahead of the project's."""
    if not environment:
        return Path(sys.executable)
    folder = Path("envs", environment).resolve()
    if not folder.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        own = next(folder.glob("lib/*/site-packages")) / "project.pth"
        own.write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
        for packages in ENVIRONMENTS[environment]:
            pinned = f"torch=={torch.__version__.partition('+')[0]}"
            subprocess.run(
                [folder / "bin/pip", "install", "--quiet", pinned, *packages], check=True
            )
    return folder / "bin/python"


def write_samples() -> None:
    import soundfile

    Path("texts.txt").write_text("\n".join(samples.TEXTS))
    for folder in ("photos", "sounds"):
        Path(folder).mkdir(exist_ok=True)
    for photo in samples.photos():
        shutil.copy(photo, "photos")
    for seconds in (1.0, 1.5):
        time = np.arange(int(seconds * RATE)) / RATE
        voice = sum(np.sin(2 * np.pi * n * 120 * time * (1 + time / 4)) / n for n in range(1, 20))
        soundfile.write(f"sounds/{seconds}.wav", voice * np.sin(4 * np.pi * time) / 4, RATE)


def changed_model(name: str) -> str:
    if name == YOLO:
        return f"{samples.__file__}:changed_yolo"
    from huggingface_hub import snapshot_download

    from runparity._check.hub_loading import load_network

    folder = Path("changed", name)
    if not folder.exists():
        is_local = Path(name).exists()
        settings = name if is_local else snapshot_download(name, allow_patterns=["*.json", "*.txt"])
        shutil.copytree(settings, folder, ignore=shutil.ignore_patterns("*.safetensors", "*.onnx"))
        samples.changed(load_network(name, torch.float32)[0]).save_pretrained(folder)
    return f"hf:{folder}"


def run(check: Check, model: str, name: str) -> dict[str, object]:
    arguments = [f"--artifact={file}" for file in check.files.split()]
    arguments += [f"--require={check.gate}"] if check.gate else []
    text = ["--prompt=The capital of France is", "--generate=8"]
    arguments += text if check.generates else [f"--inputs={INPUTS[check.model]}"]
    python = python_of(YOLO if check.model == YOLO else "")
    command = [python, "-m", "runparity", "check", model, *arguments, "--overwrite"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with Path("logs", f"{name}.txt").open("w") as log:
        status = subprocess.run([*command, f"--out=runs/{name}"], stdout=log, stderr=log).returncode
    return {
        "exit": status,
        "cpu": round(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before),
    }


def make(exporter: Exporter) -> None:
    if not all(Path(file).exists() for check in exporter.checks for file in check.files.split()):
        with Path("logs", f"{exporter.maker}.txt").open("w") as log:
            command = [python_of(exporter.environment), HERE / "makers.py", exporter.maker]
            subprocess.run(command, stdout=log, stderr=log)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.files", description=__doc__)
    parser.add_argument("folder", type=Path, help="for the files, runs and logs")
    parser.add_argument("-k", default="", help="check again those whose file has this in its path")
    parser.add_argument("--only", choices=["make", "healthy", "changed"])
    given = parser.parse_args()
    (given.folder / "logs").mkdir(parents=True, exist_ok=True)
    os.chdir(given.folder)
    os.environ["YOLO_AUTOINSTALL"] = os.environ["YOLO_SYNC"] = "false"
    write_samples()
    for exporter in EXPORTERS:
        make(exporter)
        for check in exporter.checks if given.only != "make" else ():
            name = check.files.split()[0].replace("/", "-") + ("-prompt" if check.generates else "")
            if not Path(check.files.split()[0]).exists():
                print(f"{exporter.name:32} {name:44} was not made: see logs/{exporter.maker}.txt")
                continue
            told = []
            for side in [given.only] if given.only else ["healthy", "changed"]:
                result = Path("logs", f"{name}-{side}.json")
                if given.k in name and (given.k or not result.exists()):
                    own = f"{samples.__file__}:yolo" if check.model == YOLO else f"hf:{check.model}"
                    model = own if side == "healthy" else changed_model(check.model)
                    result.write_text(json.dumps(run(check, model, f"{name}-{side}")))
                if result.exists():
                    told.append(
                        "{}: exit {exit}, {cpu} s".format(side, **json.loads(result.read_text()))
                    )
            print(f"{exporter.name:32} {name:44} {'; '.join(told)}", flush=True)


if __name__ == "__main__":
    main()
