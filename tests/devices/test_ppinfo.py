"""ppinfo's command line, its settings, and its list of one host."""

import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from .support import BUILD, PPINFO, PPRUN, LabTest, by_name

(MANUAL,) = Path(__file__).resolve().parents[2].glob("docs/**/settings.md")
AWKWARD = b'"\\\t\x01\x7f\xc3\xa9\xf0\x9f\x93\xa6 \xff\xc0\xaf\xed\xa0\x80\xf4\x90\x80\x80\xe2\x82'


def ppinfo(*arguments, **variables):
    return subprocess.run([PPINFO, *arguments], capture_output=True, timeout=60,
                          env=os.environ | variables, encoding="utf-8", errors="surrogateescape")


def strict_json(text):
    return json.loads(text.encode().decode())


class Usage(unittest.TestCase):
    def test_help_and_version(self):
        self.assertIn("--check", ppinfo("--help").stdout)
        version = strict_json(ppinfo("--version", "--json").stdout)["version"]
        self.assertRegex(version, r"^\d+\.\d+\.\d+$")
        self.assertEqual(ppinfo("--version").stdout, f"ppinfo (parcelport) {version}\n")

    def test_bad_usage_is_status_2(self):
        for arguments, words in [
                (["--jason"], "no option --jason"), (["-x"], "no option -x"),
                (["--json=1"], "no option --json=1"), (["eth0"], "unexpected argument 'eth0'"),
                (["--check", "--settings"], "do not go together"),
                (["--check", "--timeout"], "needs a value"), (["--timeout=1s"], "is for --check"),
                (["--check", "--timeout", "soon"], "must be a time"),
                (["--check", "--timeout", "0"], "must be a time"), (["--check"], "pprun -H")]:
            with self.subTest(arguments):
                result = ppinfo(*arguments)
                self.assertIn(words, result.stderr)
                self.assertEqual((result.returncode, result.stdout), (2, ""))

    def test_a_full_disk_is_a_failure(self):
        with open("/dev/full", "w") as full:
            result = subprocess.run([PPINFO, "--settings"], stdout=full, stderr=subprocess.PIPE)
        self.assertEqual(result.returncode, 1)


class Settings(unittest.TestCase):
    def settings(self, **variables):
        result = ppinfo("--settings", "--json", **variables)
        self.assertEqual(result.stderr, "")
        return strict_json(result.stdout)["settings"]

    def test_the_defaults_are_those_of_the_manual(self):
        rows = re.findall(r"^\| `(\w+)` \| (?:`(.*?)`|automatic) \|", MANUAL.read_text(), re.M)
        shown = self.settings()
        self.assertEqual([(key, row["default"] or "") for key, row in shown.items()], rows)
        self.assertEqual({row["origin"] for row in shown.values()}, {"default"})
        # What it shows can be typed back in.
        typed = self.settings(**{f"PP_{key.upper()}": value for key, value in rows})
        for key, default in rows:
            self.assertEqual(typed[key]["value"], shown[key]["value"])
            self.assertEqual(shown[key]["value"] is None, default == "")

    def test_each_value_comes_with_its_origin(self):
        with tempfile.NamedTemporaryFile("w") as file:
            print("lanes = 3\ncoalesce = no\nport_range = 5000:5009", file=file, flush=True)
            text = ppinfo("--settings", PP_CONFIG_FILE=file.name, PP_LANES="2",
                          PP_MAX_BACKLOG="2048k", PP_PROVIDER="tcp, shm").stdout
        rows = {line.split()[0]: line.split()[1:] for line in text.splitlines()}
        self.assertEqual(rows["lanes"], ["2", "environment", "(PP_LANES)"])
        self.assertEqual(rows["coalesce"], ["off", "file", f"({file.name})"])
        self.assertEqual(rows["target"], ["automatic", "default"])
        self.assertEqual([rows[key][0] for key in ("max_backlog", "provider", "port_range")],
                         ["2M", "shm,tcp", "5000-5009"])

    def test_the_secret_is_never_shown(self):
        for arguments in ["--settings"], ["--settings", "--json"]:
            result = ppinfo(*arguments, PP_SECRET="open sesame, open sesame")
            self.assertIn("(hidden)", result.stdout)
            self.assertNotIn("sesame", result.stdout + result.stderr)

    def test_json_is_valid_whatever_the_text(self):
        with tempfile.TemporaryDirectory() as folder:
            path = os.fsencode(folder) + b"/" + AWKWARD
            Path(os.fsdecode(path)).write_text("lanes = 2\n")
            source = self.settings(PP_CONFIG_FILE=os.fsdecode(path))["lanes"]["source"]
        self.assertEqual(source, f'{folder}/"\\\t\x01\x7f\u00e9\U0001f4e6 ' + "\ufffd" * 12)

    def test_a_bad_setting_is_an_error_in_every_mode(self):
        for mode in [], ["--settings"], ["--check"]:
            result = ppinfo(*mode, "--json", PP_TARGET=os.fsdecode(AWKWARD))
            self.assertEqual(result.returncode, 1)
            self.assertIn("must be auto", strict_json(result.stdout)["error"])
            self.assertIn("must be auto", result.stderr)


class Host(LabTest):
    def setUp(self):
        self.host = self.new_lab().add_host("node1", "10.1.0.1/16")

    def test_it_lists_the_rails_and_why_the_rest_are_left_out(self):
        self.host.add_interface("eth1", "10.2.0.1/16", "fd00::1/64", network="second")
        self.host.add_interface("eth2", "10.3.0.1/16", network="third")
        self.host.add_interface("eth3", "10.4.0.1/16", network="fourth")
        self.host.add_interface('odd"\\', network="fifth")
        self.host.ip("link set eth2 down")
        report = self.report(self.host, PP_DEVICES="^eth3")
        self.assertEqual(report["host"], "node1")
        self.assertEqual([(rail["provider"], rail["device"], rail["reason"])
                          for rail in report["rails"]],
                         [("tcp", "eth0", None), ("tcp", "eth1", None),
                          ("tcp", "eth2", "it is down"), ("tcp", "eth3", "`devices` has ^eth3"),
                          ("tcp", "lo", "it reaches only this host"),
                          ("tcp", 'odd"\\', "it has no IP address")])
        providers = by_name(report["providers"])
        self.assertEqual([name for name in providers if providers[name]["used"]],
                         ["self", "shm", "tcp"])
        self.assertIn("no RDMA device", providers["verbs"]["reason"])
        self.assertIn("tcp;ofi_rxm", report["libfabric"]["providers"])

        text = self.host.run([PPINFO]).stdout
        self.assertRegex(text, r"\neth1 +net +up +10 Gbit/s +- +- +10.2.0.1/16 fd00::1/64\n")
        self.assertRegex(text, r"\ntcp eth1 +yes, at 10.2.0.1 fd00::1\n")
        self.assertRegex(text, r"\ntcp eth2 +no: it is down\n")

    def test_it_lists_the_very_names_that_a_job_would_suggest(self):
        report = self.report(self.host, PP_PROVIDER="ofi:nothing")
        suggested = by_name(report["providers"])["ofi:nothing"]["reason"].split("it has ")[1]
        self.assertEqual(suggested.split(", "),
                         [f"ofi:{name}" for name in report["libfabric"]["providers"]])

    def test_a_rail_that_does_not_open_is_not_promised(self):
        report = self.report(self.host, FI_PROVIDER="shm", PP_DISABLE_VERBS="on")
        providers = by_name(report["providers"])
        self.assertIn("disable_verbs", providers["verbs"]["reason"])
        for entry in providers["tcp"], report["rails"][0]:
            self.assertFalse(entry["used"])
            self.assertIn("FI_PROVIDER", entry["reason"])

    def test_a_job_loads_only_the_libraries_that_it_uses(self):
        def loaded(provider, **variables):
            result = self.host.run([PPRUN, "-n2", "--provider", provider, "env", "LD_DEBUG=files",
                                    BUILD / "bin/hello"], env=variables)
            return set(re.findall(r"file=lib(fabric|hwloc|ibverbs|mlx5)\.so\S* .* dynamically "
                                  r"loaded", result.stderr))

        self.assertEqual(loaded("auto"), set())
        self.assertEqual(loaded("auto", PP_DEVICES="eth0", PP_TARGET="nic:eth0"), set())
        self.assertEqual(loaded("auto", PP_TARGET="cpu:0"), {"hwloc"})
        needed = self.host.run(["readelf", "--dynamic", BUILD / "lib/libparcelport.so"]).stdout
        self.assertNotRegex(needed, "fabric|hwloc|ibverbs|mlx5|numa")
