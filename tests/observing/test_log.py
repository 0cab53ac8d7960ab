"""PP_LOG=info, the log's handler, and a stderr that is broken."""

import os
import subprocess

from .support import OBSERVED, ObservingTest

WARN, INFO = 2, 3


class Log(ObservingTest):
    def test_info_says_which_provider_reaches_each_peer_and_why(self):
        self.assertIn("parcelport[1]: info: lane 0 reaches rank 0 by shm, because it is on this "
                      "host\n", self.observe(log="info")[1])
        self.assertIn("parcelport[0]: info: lane 0 reaches rank 0 by self, because it is this "
                      "rank\n", self.observe("send=1x8", ranks=1, log="info")[1])
        self.assertIn("lane 0 reaches rank 1 by tcp, because the setting `provider` is tcp\n",
                      self.observe(log="info", provider="tcp")[1])

    def test_it_says_when_the_choice_was_the_peers(self):
        said = self.error("-x", "PP_LOG=info", "-x", "PP_DISABLE_VERBS=on", "-n1", OBSERVED, ":",
                          "-n1", "env", "PP_PROVIDER=tcp", OBSERVED, status=0)
        self.assertIn("reaches rank 1 by tcp, because that rank does not use shm, and this rank "
                      "cannot use verbs (it has disable_verbs=on)\n", said)
        self.assertIn("reaches rank 0 by tcp, because the setting `provider` is tcp\n", said)

    def test_each_ports_handler_gets_its_lines_from_open_to_close_and_stderr_none(self):
        output, errors = self.observe("handler", "send=1x8", log="info", stats="on", mistake=1)
        self.assertEqual(errors, "")
        for line in [f"first {WARN} -1 PP_MISTAKE is not a setting",
                     f"second {WARN} -1 PP_MISTAKE is not a setting",
                     f"first {INFO} 1 rank 1 of 2, by ",
                     f"first {INFO} 1 lane 0 reaches rank 0 by shm",
                     f"first {INFO} 0 parcels_sent=1 "]:
            self.assertIn(line, output)
        self.assertEqual(output.count("second "), 2)

    def test_the_setting_chooses_the_handlers_lines_too(self):
        self.assertEqual(self.observe("handler", log="error", mistake=1), ("", ""))

    def test_a_name_cannot_break_a_line(self):
        said = self.observe(ranks=1, **{"a\nb\x1b": 1})[1]
        self.assertEqual(said, "parcelport: warn: PP_A?B? is not a setting, and is ignored\n")

    def test_a_closed_stderr_raises_no_signal_and_the_programs_own_stays_pending(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        env = os.environ | {"PP_LOG": "info", "PP_STATS": "on"}
        for steps in (["send=1x8"], ["send=1x8", "pending"]):
            self.assertEqual(subprocess.call([OBSERVED, *steps], stderr=writer, env=env), 0)
