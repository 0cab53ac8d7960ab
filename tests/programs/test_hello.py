"""The first example."""

import os

from programs import BIN, PROVIDERS, ProgramTest, pprun


class Hello(ProgramTest):
    def test_each_rank_is_greeted_by_the_one_before(self):
        for provider in PROVIDERS:
            with self.subTest(provider):
                lines = self.output_of(*pprun(3, provider), BIN / 'hello').splitlines()
                self.assertEqual(sorted(lines), ['rank 0 got "hello" from rank 2',
                                                 'rank 1 got "hello" from rank 0',
                                                 'rank 2 got "hello" from rank 1'])

    def test_with_no_launcher_it_greets_itself(self):
        self.assertEqual(self.output_of(BIN / 'hello'), 'rank 0 got "hello" from rank 0\n')

    def test_bad_setting_is_reported(self):
        self.assert_fails(1, 'PP_LANES', BIN / 'hello', env=os.environ | {'PP_LANES': 'many'})
