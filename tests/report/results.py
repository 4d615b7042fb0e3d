from rovebench.tracking.results import Results


def results_with(runs, controls, protocol="standard-1", **facts):
    dataset = {"name": "moths", "fingerprint": "0", "simulated": False, "images": 9, "species": 3}
    rows = {"runs": runs, "controls": controls, "failures": []}
    return Results(protocol=protocol, dataset=dataset | facts, config={}, versions={}, **rows)
