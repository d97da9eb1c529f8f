"""The peers' side of gp_peers.py, run by their own interpreters. Only the computation is timed."""

import json
import sys
import time

import numpy as np
import pandas as pd


def epik(training: pd.DataFrame, test: pd.DataFrame, steps: int, letters: str) -> dict:
    import torch
    from epik.kernel import JengaKernel
    from epik.model import EpiK
    from epik.utils import encode_seqs

    def encode(table: pd.DataFrame) -> torch.Tensor:
        return encode_seqs(table["sequence"].to_numpy(), letters)

    kernel = JengaKernel(n_alleles=len(letters), seq_length=len(test["sequence"].iloc[0]))
    model = EpiK(kernel, train_noise=True)
    model.set_data(
        encode(training),
        *(torch.tensor(training[c].to_numpy(), dtype=torch.float32) for c in ("y", "y_var")),
    )
    start = time.perf_counter()
    model.fit(n_iter=steps)
    seconds = time.perf_counter() - start
    if steps < 100:
        return {"seconds": seconds}
    mean = np.asarray(model.predict(encode(test))["coef"])
    return {"seconds": seconds, "mse": float(np.mean((mean - test["y"].to_numpy()) ** 2))}


def gpmap(training: pd.DataFrame, test: pd.DataFrame, lambdas: list[float], noise: float) -> dict:
    from gpmap.inference import VCregression

    def model(**options: float) -> VCregression:
        made = VCregression(
            seq_length=4, alphabet_type="protein", lambdas=np.array(lambdas), **options
        )
        made.set_data(
            training["sequence"].to_numpy(),
            training["y"].to_numpy(),
            training["y_var"].to_numpy() + noise,
        )
        return made

    start = time.perf_counter()
    mean = model().predict(test["sequence"].to_numpy()).iloc[:, 0].tolist()
    seconds = time.perf_counter() - start
    # Its default tolerance leaves variances unconverged. The cost of one is a difference of runs.
    times = []
    for count in (1, 3):
        start = time.perf_counter()
        table = model(cg_rtol=1e-6).predict(test["sequence"].to_numpy()[:count], calc_variance=True)
        times.append(time.perf_counter() - start)
    variances = table.filter(like="var").iloc[:, 0].tolist()
    return {
        "seconds": seconds,
        "mean": mean,
        "variance_s": (times[1] - times[0]) / 2,
        "variances": variances,
    }


if __name__ == "__main__":
    job, training_path, test_path, settings = sys.argv[1:]
    tables = (pd.read_csv(path, keep_default_na=False) for path in (training_path, test_path))
    print("\n" + json.dumps({"epik": epik, "gpmap": gpmap}[job](*tables, **json.loads(settings))))
