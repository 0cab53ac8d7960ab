"""tasks, against a plain search and the known numbers of solutions."""

import functools
import re

from programs import BIN, PROVIDERS, ProgramTest, pprun

TASKS = BIN / 'tasks'


@functools.cache
def search(queens):
    """Returns the solutions, and the boards whose first rows hold queens that are all safe."""
    boards, count = [()], 1
    for row in range(queens):
        boards = [(*board, new) for board in boards for new in range(queens) if new not in board
                  and all(abs(new - old) != row - above for above, old in enumerate(board))]
        count += len(boards)
    return len(boards), count


class Tasks(ProgramTest):
    def tally(self, *command):
        output = self.output_of(*command)
        found = re.fullmatch(r'(\d+) solutions, (\d+) boards searched, (\d+) tasks stolen\n',
                             output)
        self.assertTrue(found, output)
        return tuple(map(int, found.groups()))

    def test_every_board_is_searched_once(self):
        for provider in PROVIDERS:
            for ranks, threads in (2, '1'), (5, '3'):
                with self.subTest(provider, ranks=ranks):
                    found = self.tally(*pprun(ranks, provider), TASKS, '10', threads)
                    self.assertEqual(found[:2], search(10))

    def test_small_boards_with_no_launcher(self):
        for queens in 1, 2, 3, 8, 9:
            self.assertEqual(self.tally(TASKS, str(queens)), (*search(queens), 0))

    def test_idle_ranks_steal_and_no_task_is_lost_on_the_way(self):
        for provider in PROVIDERS:
            with self.subTest(provider):
                solutions, _, stolen = self.tally(*pprun(3, provider), TASKS, '13')
                self.assertEqual(solutions, 73712)
                self.assertGreater(stolen, 0)

    def test_bad_usage(self):
        for arguments in [], ['0'], ['25'], ['8x'], [''], ['8', '0'], ['8', '2', '2']:
            self.assert_fails(2, 'usage:', TASKS, *arguments)
