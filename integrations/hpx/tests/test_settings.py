"""HPX's ini reaches the library's settings, and a bad one is named."""

from pathlib import Path

from jobs import PPRUN, JobTest, Process, free_port, scenario, setting


class Settings(JobTest):
    def start_job(self, *options: str, name: str = 'everyone', **variables: str) -> Process:
        return self.start(PPRUN, '-n', '2', *scenario(name, *options), **variables)

    def test_the_command_line_overrides_the_environment(self) -> None:
        for value, provider in ('', 'shm'), ('tcp', 'tcp'):
            job = self.start_job(setting('stats', 'on'), setting('provider', value),
                                 PP_PROVIDER='shm')
            self.assertIn(f'frame_bytes:{provider}', self.assert_ends_well(job))

    def test_an_ini_file_gives_a_value_with_a_blank(self) -> None:
        Path(self.folder, 'job.ini').write_text('[hpx.parcel.pp]\ntrace = my traces\n')
        self.assert_ends_well(self.start_job('--hpx:config=job.ini'))
        self.assertTrue(Path(self.folder, 'my traces/rank-1.json').exists())

    def test_a_bad_setting_is_named(self) -> None:
        for key, value, message in (('lanes', 'many', "lanes is 'many'"),
                                    ('provder!', 'tcp', "provder.*provider"),
                                    ('threads', 'single', 'threads must be multi'),
                                    ('agas_timeout', 'soon', "agas_timeout is 'soon'")):
            with self.subTest(key):
                self.assert_fails(self.start_job(setting(key, value)), message)

    def test_a_parcel_over_the_limit_fails_and_names_the_setting(self) -> None:
        self.assert_fails(self.start_job(setting('max_parcel_size', '512K')),
                          '(?s)over max_parcel_size.*locality 0 has failed')

    def test_with_the_adapter_off_hpx_uses_its_own_parcelport(self) -> None:
        for in_ini, variable in (0, '1'), (1, '0'):
            variables = {'HPX_PARCEL_PP_ENABLE': variable}
            agas, other = (f'127.0.0.1:{free_port()}' for _ in range(2))
            command = scenario('everyone', '--hpx:localities=2', f'--hpx:agas={agas}',
                               setting('enable!', in_ini))
            job = [self.start(*command, f'--hpx:hpx={agas}', **variables),
                   self.start(*command, f'--hpx:hpx={other}', '--hpx:worker', **variables)]
            self.assertIn('1 of 2 on tcp\n', self.assert_ends_well(job[0]))
            self.assert_ends_well(job[1])
