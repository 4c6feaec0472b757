import json
from datetime import UTC, datetime

import pytest

from controller.model.facts.pods import FOREVER
from controller.model.facts.prices import Price
from controller.observing.management.templates import decode_template
from controller.observing.workload.pods import decode_pod
from controller.observing.workload.prices import MOST_ROWS, decode_prices

HEADER = "instance-type,capacity-type,zone,price\n"
CLEAN = HEADER + "m6i.large,on-demand,,0.096\nm6i.large,spot,eu-west-1a,0.04\n"
ROWS = Price("m6i.large", "on-demand", "", 0.096), Price("m6i.large", "spot", "eu-west-1a", 0.04)
METADATA = {"name": "a", "namespace": "ns"}


def decoded(text, key="prices.csv"):
    return decode_prices(json.dumps({"metadata": METADATA, "data": {key: text}}).encode())


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\N{ZERO WIDTH NO-BREAK SPACE}" + CLEAN.replace("\n", "\r\n"),
        "# From the job\n\n" + CLEAN.replace(",", " , ") + ",,,\n",
        CLEAN.replace("\n", ",\n"),
        CLEAN + "m6i.large,spot,eu-west-1a,0.040",
        'Price,Instance Type,capacity_type,Zone,note\n"0.04",m6i.large,SPOT,eu-west-1a,x\n'
        "9.6e-2,m6i.large,ON_DEMAND,,\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_same_prices(text):
    assert (decoded(text).rows, decoded(text).mistakes) == (ROWS, ())


@pytest.mark.parametrize("price", ["", "0", "-1", "nan", "inf", "$0.04", "0,04", '"0,04"', "null"])
def test_a_malformed_price_is_named_and_costs_only_its_row(price):
    prices = decoded(CLEAN.replace("0.04", price))
    assert [row.amount for row in prices.rows] == [0.096, None]
    [mistake] = prices.mistakes
    assert "line 3" in mistake.explain() and mistake.remedy()


def test_rows_that_disagree_give_no_price():
    prices = decoded(CLEAN + "m6i.large,spot,eu-west-1a,0.05\n" * 2)
    assert [row.amount for row in prices.rows] == [0.096, None]


@pytest.mark.parametrize(
    ("text", "key", "said"),
    [
        (CLEAN, "prices", "prices.csv is missing"),
        (CLEAN.replace(",", ";"), "prices.csv", "does not name instance-type"),
        (CLEAN.removeprefix(HEADER), "prices.csv", "does not name instance-type"),
        (HEADER + "a,spot,,1\n" * (MOST_ROWS + 1), "prices.csv", "has 2001 rows"),
        (HEADER + "a" * 10**6, "prices.csv", "line 2 has 1000000 characters"),
    ],
    ids=range(5),
)
def test_an_unusable_file_gives_no_price_and_says_why(text, key, said):
    prices = decoded(text, key)
    assert not prices.rows and said in prices.mistakes[0].explain()


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"template": {"spec": {"instanceType": "m", "spotMarketOptions": None}}}, ("m", False)),
        ({"template": {"spec": {"instanceType": "m", "spotMarketOptions": {}}}}, ("m", True)),
        ({"template": {"spec": {"instanceType": "m", "marketType": "Spot"}}}, ("m", True)),
        ({"template": {"spec": {"instanceType": "m", "preemptible": True}}}, ("m", True)),
        ({"template": {"spec": {"instanceType": "m", "provisioningModel": "Spot"}}}, ("m", True)),
        ({"template": {"spec": {"flavor": "m"}}}, ("m", False)),
        ({"template": {"spec": {"type": "m"}}}, ("m", False)),
        ({"template": {"spec": {"template": "ubuntu", "numCPUs": 4}}}, ("", False)),
        ({"template": {"vmSize": "m", "spotVMOptions": {}}}, ("m", True)),
        ({"awsLaunchTemplate": {"instanceType": "m"}}, ("m", False)),
    ],
)
def test_the_instance_type_is_read_from_each_providers_template(spec, expected):
    template = decode_template(json.dumps({"metadata": METADATA, "spec": spec}).encode(), "Kind.x")
    assert (template.instance_type, template.spot) == expected


def pod_with(annotations):
    status = {"startTime": "2030-01-01T00:00:00Z"}
    pod = {"metadata": METADATA | {"annotations": annotations}, "spec": {}, "status": status}
    return decode_pod(json.dumps(pod).encode())


@pytest.mark.parametrize(
    ("value", "until"),
    [
        ("true", FOREVER),
        ("yes", FOREVER),
        (" False", None),
        ("2h", datetime(2030, 1, 1, 2, tzinfo=UTC)),
    ],
)
def test_do_not_disrupt_lasts_for_good_or_for_a_duration(value, until):
    assert pod_with({"karpenter.sh/do-not-disrupt": value})[0].protected_until == until


def test_a_deletion_cost_belongs_to_the_pod_and_not_to_its_shape():
    pod, shape = pod_with({"controller.kubernetes.io/pod-deletion-cost": "-5"})
    assert (pod.deletion_cost, shape) == (-5, pod_with({})[1])
