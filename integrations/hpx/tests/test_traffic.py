"""Actions arrive whole and once, whatever their size and whatever the workers are doing."""

import re

from jobs import PROVIDERS, JobTest, scenario, setting


class Traffic(JobTest):
    def check(self, name: str, *options: str, ranks: int = 2, workers: int = 1,
              prints: str = 'passed') -> None:
        for provider in PROVIDERS:
            with self.subTest(provider, options=options):
                command = scenario(name, *options, workers=workers)
                self.assertIn(prints + '\n', self.run_job(ranks, *command, provider=provider))

    def test_arguments_and_results_of_any_size_arrive_whole(self) -> None:
        self.check('arguments')

    def test_so_they_do_without_each_of_hpxs_optimizations(self) -> None:
        for name in 'zero_copy_receive', 'zero_copy':
            self.check('arguments', f'--hpx:ini=hpx.parcel.{name}_optimization=0')
        self.check('everyone', '--hpx:ini=hpx.parcel.array_optimization=0')

    def test_a_large_argument_is_not_copied_at_either_end(self) -> None:
        self.check('copies', prints='sender 0, receiver 1')

    def test_the_count_of_copies_does_see_a_copy(self) -> None:
        self.check('copies', setting('zero_copy_receive_optimization', 0),
                   prints='sender 0, receiver 2')

    def test_an_argument_that_hpx_serializes_is_copied_only_by_hpx(self) -> None:
        self.check('copies', '--hpx:ini=hpx.parcel.zero_copy_optimization=0',
                   prints='sender 1, receiver 2')

    def test_a_direct_action_may_wait_for_a_later_parcel(self) -> None:
        self.check('suspending')
        self.check('suspending', workers=4)

    def test_each_action_of_many_workers_runs_once(self) -> None:
        self.check('flood', ranks=3, workers=4)

    def test_so_it_does_on_several_lanes_with_the_smallest_queues(self) -> None:
        self.check('flood', setting('lanes', 3), setting('credit_window', '4K'),
                   setting('receive_budget', '4K'), workers=2)

    def test_so_it_does_beside_progress_threads(self) -> None:
        self.check('flood', setting('progress_threads', 1))

    def test_the_job_ends_only_after_its_last_action(self) -> None:
        self.check('unawaited', prints='arrivals 2000')

    def test_actions_are_delivered_while_their_sender_computes(self) -> None:
        self.check('computing_sender')

    def test_a_task_with_little_stack_left_can_send(self) -> None:
        self.check('short_stack')

    def test_workers_that_sleep_and_never_poll_are_woken(self) -> None:
        for name in 'everyone', 'suspending':
            self.check(name, '--hpx:ini=hpx.max_background_threads=0')

    def test_hpxs_parcel_counters_count(self) -> None:
        if 'has counters' not in self.run_job(1, *scenario('has_counters')):
            self.skipTest('this HPX was built without HPX_WITH_PARCELPORT_COUNTERS')
        self.check('counters')
        output = self.run_job(2, *scenario('send_queue'))
        sent, arrived = (re.findall(rf'{word} (\d+)', output) for word in ('sent', 'arrivals'))
        self.assertEqual((len(sent), sent), (1, arrived))
