"""Made-up cells of quantised and deep models, for tests of reports."""

import math

from made_runs import cell, vector

_PARTS = ("attention.self.query", "attention.self.value", "attention.output.dense", "output.dense")


def ratios(quantising=None, runtime=None, delivered=None):
    return {"quantising_db": quantising, "runtime_db": runtime, "delivered_db": delivered}


def layer(name, status="pass", **fields):
    wrong = {"kind": "values", "message": "9 of 64 wrong"} if status == "mismatch" else {}
    return {"name": name, "module": "Linear", "status": status, **wrong, **fields}


def deep_name(number):
    return f"model.encoder.layer.{number // len(_PARTS)}.{_PARTS[number % len(_PARTS)]}"


def deep_layers(count=200, wrong=(121, 170)):
    layers = []
    for number in range(count):
        own, total = 44 + 3 * math.sin(number), 44 - 4 * math.log(number + 1)
        is_wrong, inherits = number in wrong, any(at <= number for at in wrong)
        layers.append(
            layer(
                deep_name(number),
                "mismatch" if is_wrong else "pass",
                allowance_used=14.0 if is_wrong else own / 100,
                max_steps=14 if is_wrong else 1,
                own=ratios(own, 12.0, 11.9) if is_wrong else ratios(own, own + 20, own),
                total=ratios(total, 14.0, 13.0) if inherits else ratios(total, total + 8, total),
            )
        )
    return layers


def quantised(case="bert", status="mismatch", figures=(22.8, 14.0, 13.0), layers=None, **fields):
    judged = vector(status=status, accuracy=ratios(*figures), **fields)
    return cell(case, vectors=[judged], layers=deep_layers() if layers is None else layers)


def blamed_on_a_layer():
    worst = {"index": [3], "expected": 1.5, "actual": 2.9, "error": 1.4, "allowance": 0.1}
    return quantised(by_parts=True, layer=deep_name(121), worst=worst, output=0, max_steps=14)
