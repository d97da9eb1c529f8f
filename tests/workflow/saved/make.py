"""Write one small fit of each kind for a new format version. Never rewrite those of an old one.

PYTHONPATH=tests python tests/workflow/saved/make.py
"""

import json
from pathlib import Path

import numpy as np
import simulate

import gaugewise as gw
from gaugewise.storage import FORMAT_VERSION

data, latent = simulate.table(gw.Space(["AC", "ACG", "AC"]), 24, reported=True)
counts = simulate.assay("negative-binomial", data, latent, np.random.default_rng(0))
MAKERS = {
    "closed-form": lambda: gw.fit(data, "neighbour+additive+jenga"),
    "laplace": lambda: gw.fit(counts, "geometric", model="negative-binomial"),
    "sampled": lambda: gw.sample(gw.build_model(data, "geometric"), 60, chains=2),
    "sampled-centred": lambda: gw.sample(
        gw.build_model(data, "jenga", form="centred"), 30, chains=2
    ),
    "sampled-spline": lambda: gw.sample(
        gw.build_model(data, curve="spline", interactions="laplace"), 30, chains=2
    ),
}

for name, make in MAKERS.items():
    path = Path(__file__).with_name(f"v{FORMAT_VERSION}-{name}.nc")
    if not path.exists():
        gw.save(fit := make(), path)
        answers = {
            "weights": fit.weights("zero-sum")[["mean", "sd"]].round(9).to_numpy().tolist(),
            "predictions": fit.predict(fit.data)[["mean", "sd_observed"]]
            .round(9)
            .to_numpy()
            .tolist(),
        }
        path.with_suffix(".json").write_text(json.dumps(answers) + "\n")
