import pytest

from controller.cli.errors import UsageError
from controller.cli.flags import parse_flags
from controller.fleet.clusters import FleetCluster
from controller.fleet.overrides import OVERRIDABLE, settings_for
from controller.model.settings import Settings
from controller.model.settings.fleet import FleetSettings
from controller.model.settings.process import EnvironmentSettings, LogSettings


def overridden(annotations, *flags):
    member = FleetCluster("team", "shop", "uid", tuple(annotations.items()))
    return settings_for(member, parse_flags(["--fleet", *flags], {}).settings)


@pytest.mark.parametrize(
    ("flag", "text", "as_flags"),
    [
        ("scale-down-enabled", "false", ["false"]),
        ("scale-down-unneeded-time", " 30m\n", ["30m"]),
        ("expander", "priority,least-waste", ["priority,least-waste"]),
        ("gpu-total", "a100:0:4, t4:0:8", ["a100:0:4", "t4:0:8"]),
        ("startup-taint", "", []),
        ("dry-run", "true", ["true"]),
    ],
)
def test_an_annotation_replaces_the_flag_and_reads_like_it(flag, text, as_flags):
    settings, mistakes = overridden({flag: text}, "--startup-taint=booting")

    field, flags = flag.replace("-", "_"), [f"--{flag}={value}" for value in as_flags]
    assert getattr(settings, field) == getattr(parse_flags(flags, {}).settings, field)
    assert mistakes == []


@pytest.mark.parametrize(
    ("flag", "text", "remedy"),
    [
        ("store", "other.db", "that flag is the whole fleet's"),
        ("node-group-auto-discovery", "clusterapi:clusterName=other", "whole fleet's"),
        ("scale-down-enable", "false", "Did you mean scale-down-enabled?"),
        ("max-nodes-total", "-1", "greater than or equal to 0"),
        ("cores-total", "8", "write MIN:MAX"),
        ("scan-interval", "1ms", "at least 1s"),
        ("startup-taint", "x," * 5000, "at most 4096 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_annotation_is_named_with_its_value_and_changes_nothing(flag, text, remedy):
    settings, [mistake] = overridden({flag: text})

    assert mistake.startswith(f"flags.capstan.cluster.x-k8s.io/{flag}='{text[:20]}")
    assert remedy in mistake
    assert settings == overridden({})[0]


def test_no_cluster_can_set_what_all_share():
    shared = {"kubeconfig", "cloud_config", "kubernetes", "kube_client_qps", "address", "v"}
    shared |= {"leader_elect", "leader_elect_lease_duration", "max_failing_time"}
    for section in (LogSettings, FleetSettings, EnvironmentSettings):
        shared |= section.model_fields.keys()

    assert Settings.model_fields.keys() - shared >= OVERRIDABLE


def test_auto_discovery_is_narrowed_to_the_cluster_and_keeps_its_labels():
    selectors = ["clusterapi:pool=spot", "clusterapi:namespace=other"]
    settings, _ = overridden({}, *(f"--node-group-auto-discovery={each}" for each in selectors))

    assert [*map(str, settings.node_group_auto_discovery)] == [
        "clusterapi:namespace=team,clusterName=shop,pool=spot"
    ]


@pytest.mark.parametrize("text", ["a", "!a", "a=b, c != d", "a=", "x.io/t in (a, b),c notin (d)"])
def test_a_label_selector_is_taken_as_written(text):
    assert parse_flags(["--fleet", f"--fleet-selector={text}"], {}).settings.fleet_selector == text


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["--fleet", "--fleet-selector=env: prod"], "as for `kubectl get -l`"),
        (["--fleet", "--fleet-selector=a=b,"], "as for `kubectl get -l`"),
        (["--fleet", "--fleet-name=a.b"], "lower-case letters"),
        (["--fleet-selector=env=prod"], "no effect without --fleet"),
    ],
)
def test_a_bad_flag_of_the_fleet_is_refused(flags, remedy):
    with pytest.raises(UsageError, match=remedy):
        parse_flags(flags, {})
