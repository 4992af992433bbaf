"""The Open Inference Protocol, through Triton's own client and as plain JSON."""

import json

import numpy as np
import polars as pl
import pytest
from tritonclient import http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype, triton_to_np_dtype

from tests.service.traffic import about

INFER = "/v2/models/penguins/infer"
OUTPUTS = ["log_prob", "p_value", "risk", "anomaly"]


@pytest.fixture
def client(server):
    client = triton.InferenceServerClient(f"127.0.0.1:{server.port}", network_timeout=120)
    yield client
    client.close()


def tensor(name, array, binary=True):
    made = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return made.set_data_from_numpy(array, binary_data=binary)


def test_health_and_metadata(client, penguins):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("penguins") and client.is_model_ready("penguins", "1")
    assert not client.is_model_ready("penguins", "2")
    assert client.get_server_metadata()["name"] == "densor"

    model = client.get_model_metadata("penguins", "1")
    assert (model["name"], model["versions"]) == ("penguins", ["1"])
    assert [x["name"] for x in model["inputs"]] == penguins.columns
    assert [x["name"] for x in model["outputs"]] == OUTPUTS


@pytest.mark.parametrize(("repeats", "packing"), [(1, None), (1, "gzip"), (1, "deflate"), (30, None)])
def test_inputs_as_the_metadata_lists_them_score_as_in_the_library(
    client, penguins, penguins_model, repeats, packing
):
    rows, inputs = pl.concat([penguins] * repeats), []
    for listed in client.get_model_metadata("penguins")["inputs"]:
        column = rows[listed["name"]]
        values = column.cast(str).fill_null("") if listed["datatype"] == "BYTES" else column
        inputs.append(tensor(column.name, values.to_numpy().astype(triton_to_np_dtype(listed["datatype"]))))

    result = client.infer("penguins", inputs, request_id="mine", request_compression_algorithm=packing)

    expected = penguins_model.score(rows)
    assert (result.get_response()["id"], result.get_response()["model_version"]) == ("mine", "1")
    for name in OUTPUTS:
        np.testing.assert_allclose(result.as_numpy(name), expected[name], 1e-4, 1e-4)


@pytest.mark.parametrize("binary", [True, False])
def test_narrow_types_chosen_outputs_and_alpha(client, penguins_model, binary):
    records = [{"bill_depth_mm": 18.7, "body_mass_g": 3750}, {"bill_depth_mm": 14.1, "body_mass_g": 2900}]
    inputs = [
        tensor("bill_depth_mm", np.array([[18.7], [14.1]], np.float32), binary),
        tensor("body_mass_g", np.array([3750, 2900], np.int16), binary),
    ]
    wanted = [triton.InferRequestedOutput("anomaly", binary), triton.InferRequestedOutput("risk", not binary)]

    result = client.infer("penguins", inputs, "1", wanted, parameters={"alpha": 0.3})

    expected = penguins_model.score(records, alpha=0.3)
    assert [output["name"] for output in result.get_response()["outputs"]] == ["anomaly", "risk"]
    assert result.as_numpy("anomaly").tolist() == expected["anomaly"].to_list()
    assert result.as_numpy("risk").tolist() == about(expected["risk"].to_list())


def test_the_client_shows_the_cause_of_a_refusal(client):
    with pytest.raises(InferenceServerException, match="record 2, column 'body_mass_g': expected a number"):
        client.infer("penguins", [tensor("body_mass_g", np.array(["3000", "heavy"], object))])
    with pytest.raises(InferenceServerException, match="no model named"):
        client.get_model_metadata("emperors")


def sex(**changes):
    return {"name": "sex", "datatype": "BYTES", "shape": [2], "data": ["male", None]} | changes


@pytest.mark.usefixtures("transport")
def test_plain_json(server, penguins_model):
    answer = server.http.post(INFER, json={"inputs": [sex(), sex(name="checked_by")]}).json()

    expected = penguins_model.log_prob([{"sex": "male"}, {"sex": None}]).to_list()
    assert answer["outputs"][0] == about(
        {"name": "log_prob", "datatype": "FP64", "shape": [2], "data": expected}
    )
    assert answer["parameters"] == {"extra_columns": "checked_by"}


@pytest.mark.usefixtures("transport")
@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({}, 400, "inputs"),
        ({"inputs": []}, 400, "must be an input"),
        ({"inputs": [sex(shape=[3])]}, 400, "the shape has 3"),
        ({"inputs": [sex(shape=[-1])]}, 400, "inputs.sex"),
        ({"inputs": [sex(shape=[10**9])]}, 413, "100,000 records"),
        ({"inputs": [sex(), sex()]}, 400, "name of its own"),
        ({"inputs": [sex(), sex(name="island", shape=[1], data=["Dream"])]}, 400, "as many rows"),
        ({"inputs": [sex(datatype="FP8")]}, 400, "datatype"),
        ({"inputs": [sex(datatype="INT8", data=[1, 300])]}, 400, "does not fit"),
        ({"inputs": [sex(datatype="FP64")]}, 400, "Expected `float"),
        ({"inputs": [sex(parameters={"binary_data_size": 9})]}, 400, "the shape has 2"),
        ({"inputs": [sex()], "outputs": [{"name": "probability"}]}, 400, "the outputs are"),
        ({"inputs": [sex()], "parameters": {"alpha": 2}}, 400, "alpha"),
    ],
)
def test_refusals_have_the_protocols_shape(server, body, status, cause):
    response = server.http.post(INFER, content=json.dumps(body))

    assert response.status_code == status
    assert cause in response.json()["error"]
