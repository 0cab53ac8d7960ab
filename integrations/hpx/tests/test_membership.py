"""Localities come late and leave early, and a lost one ends the job."""

import itertools
import socket

from jobs import PROVIDERS, JobTest, Process, free_port, scenario, setting


class Membership(JobTest):
    def start_host(self, ranks: int, provider: str) -> list[Process]:
        self.provider, self.port = provider, free_port()
        command = scenario('host', f'--hpx:agas=127.0.0.1:{self.port}',
                           '--hpx:expect-connecting-localities')
        return self.start_ranks(ranks, *command, PP_PROVIDER=provider)

    def start_guest(self, *options: str, name: str = 'guest', **variables: str) -> Process:
        command = scenario(name, '--hpx:connect', '--hpx:run-hpx-main',
                           f'--hpx:agas=127.0.0.1:{self.port}', *options)
        return self.start(*command, PP_PROVIDER=self.provider, **variables)

    def call_everyone(self, host: Process, count: int) -> None:
        start = len(host.output)
        host.send_line()
        host.expect('called')
        self.assertEqual(host.output[start:].count(' on pp\n'), count, host.output)

    def test_localities_connect_reach_everyone_and_disconnect(self) -> None:
        for provider, ranks in itertools.product(PROVIDERS, (1, 3)):
            with self.subTest(provider, ranks=ranks):
                job = self.start_host(ranks, provider)
                # This one starts before the job listens.
                first = self.start_guest()
                self.assertEqual(first.expect('joined as'), str(ranks))
                second = self.start_guest(name='silent_guest')
                self.assertEqual(second.expect('joined as'), str(ranks + 1))
                self.call_everyone(job[0], ranks + 2)
                self.assert_ends_well(first)
                self.call_everyone(job[0], ranks + 1)
                self.assert_ends_well(second)
                self.call_everyone(job[0], ranks)
                for process in job:
                    self.assert_ends_well(process)

    def test_a_locality_that_stays_ends_with_the_job(self) -> None:
        job = self.start_host(2, 'shm')
        job[0].expect('port')
        guest = self.start(*scenario('none', '--hpx:connect', f'--hpx:agas=127.0.0.1:{self.port}',
                                     '--hpx:print-bind'), PP_PROVIDER='shm')
        guest.expect('locality: 2')
        for process in *job, guest:
            self.assert_ends_well(process)

    def test_a_ranks_child_connects_despite_the_variables_that_it_inherits(self) -> None:
        job = self.start_host(2, 'shm')
        guest = self.start_guest(PP_RANK='1', PP_SIZE='2', PP_ROOT=f'localhost:{free_port()}')
        self.assertEqual(guest.expect('joined as'), '2')
        for process in guest, *job:
            self.assert_ends_well(process)

    def test_jobs_with_no_option_accept_localities_and_do_not_clash(self) -> None:
        self.provider = 'shm'
        jobs = [self.start_ranks(2, *scenario('host')) for _ in range(2)]
        ports = [int(job[0].expect('port')) for job in jobs]
        self.assertNotEqual(*ports)
        for job, self.port in zip(jobs, ports):
            guest = self.start_guest()
            self.assertEqual(guest.expect('joined as'), '2')
            for process in guest, *job:
                self.assert_ends_well(process)

    def test_a_rank_leaves_and_the_others_go_on(self) -> None:
        for provider in PROVIDERS:
            with self.subTest(provider):
                job = self.start_ranks(3, *scenario('last_rank_leaves'), PP_PROVIDER=provider)
                self.assert_ends_well(job[2])
                self.assertIn('1 of 3 on pp\npassed', self.assert_ends_well(job[0]))
                self.assert_ends_well(job[1])

    def test_a_lost_rank_ends_the_job_and_is_named(self) -> None:
        names = 'wait_for_the_dead', 'compute_while_one_dies'
        for provider, name in itertools.product(PROVIDERS, names):
            with self.subTest(provider, scenario=name):
                job = self.start_ranks(3, *scenario(name), PP_PROVIDER=provider)
                self.assertEqual((job[0].wait(), job[2].wait()), (1, 1))
                self.assertIn('locality 1 is lost', job[0].output + job[2].output)

    def test_a_lost_locality_that_connected_ends_the_job_and_is_named(self) -> None:
        for provider in PROVIDERS:
            with self.subTest(provider):
                job = self.start_host(1, provider)
                guest = self.start_guest()
                guest.expect('joined as')
                guest.kill()
                self.assert_fails(job[0], r'locality 1 at \S+ is lost')

    def test_a_locality_that_connected_ends_when_the_job_is_lost(self) -> None:
        job = self.start_host(1, 'tcp')
        guest = self.start_guest()
        guest.expect('joined as')
        job[0].kill()
        self.assert_fails(guest, 'locality 0 is lost')

    def test_an_error_that_stops_one_locality_ends_the_job(self) -> None:
        for name in 'unhandled_exception', 'failed_decoding':
            with self.subTest(name):
                job = self.start_ranks(2, *scenario(name))
                self.assert_fails(job[1], '(?s)locality 1 has failed.*thrown on purpose')
                self.assertEqual(job[0].wait(), 1)

    def test_connecting_to_no_job_fails_and_names_the_address(self) -> None:
        self.provider, self.port = 'tcp', free_port()
        self.assert_fails(self.start_guest(setting('agas_timeout', 1)),
                          f'cannot join the job whose AGAS is at 127.0.0.1:{self.port}')

    def test_a_locality_with_another_secret_is_refused_and_the_job_goes_on(self) -> None:
        job = self.start_host(1, 'tcp')
        self.assert_fails(self.start_guest(setting('service_secret', 'other')), 'secret')
        self.call_everyone(job[0], 1)
        self.assert_ends_well(job[0])

    def test_a_port_that_was_asked_for_and_is_taken_is_an_error(self) -> None:
        with socket.create_server(('127.0.0.1', 0)) as taken:
            where = f'--hpx:agas=127.0.0.1:{taken.getsockname()[1]}'
            job = self.start_ranks(2, *scenario('everyone', where))
            self.assert_fails(job[0], 'localities cannot connect: .*in use')
