"""ppperf as a server and its client, and each with a stand-in for the other."""

import errno
import os
import socket
import struct
import subprocess

from ppperf import FAULTY, PPPERF, PpperfTest
from programs import run

HERE = '127.0.0.1'
FOR_EVER = ['-n', '1000G', '-w', '0']


def message(kind, text=''):
    return kind.encode() + struct.pack('>I', len(text)) + text.encode()


HELLO = message('H', 'ppperf 1')


def send_last(connection, data):
    connection.sendall(data)
    try:
        connection.shutdown(socket.SHUT_WR)
    except OSError as error:
        # The other side may have read enough already, and have reset the connection.
        if error.errno != errno.ENOTCONN:
            raise


class ServerTest(PpperfTest):
    def start(self, *options, program=PPPERF, **variables):
        # A home that is no folder can hold no file for a secret.
        home = str(self.write('home', ''))
        environment = os.environ | {'HOME': home, 'XDG_CONFIG_HOME': home} | variables
        process = subprocess.Popen([program, *options], stdin=subprocess.DEVNULL, text=True,
                                   stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def start_server(self, *options, **variables):
        server = self.start('-p', '0', *options, **variables)
        self.port = server.stdout.readline().split()[-1]
        self.assertEqual(server.stdout.readline(), 'Waiting for connection...\n')
        return server

    def start_client(self, *options, host=HERE, **variables):
        return self.start(host, '-p', self.port, *options, **variables)

    def finish(self, process, status=0, words=''):
        """Returns its output. Without `words`, it must say nothing on stderr."""
        output, errors = process.communicate(timeout=120)
        (self.assertIn if words else self.assertEqual)(words, errors)
        self.assertEqual(process.returncode, status, errors)
        return output

    def connect(self):
        connection = socket.create_connection((HERE, int(self.port)), timeout=120)
        self.addCleanup(connection.close)
        return connection

    def reserve_port(self):
        holder = socket.socket()
        self.addCleanup(holder.close)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.settimeout(120)
        holder.bind((HERE, 0))
        self.port = str(holder.getsockname()[1])
        return holder


class Together(ServerTest):
    def test_server_describes_the_clients_test_and_the_client_prints_the_figures(self):
        server = self.start_server()
        table = self.finish(self.start_client('-t', 'ucp_am_bw', '-s', '70000', '-n', '20'))
        self.assertRegex(table, r'^([+|].*\n){5}(\[thread .*\n)*Final: +20 .*\n$')
        self.assertRegex(self.finish(server), r'(?s)^Accepted connection from 127\.0\.0\.1:\d+\n'
                         r'.*on shm.*Test: +am_bw.*Message size: 70000 .*-\+\n$')

    def test_batch_is_the_clients_and_devices_are_the_servers_own(self):
        server = self.start_server('-d', 'lo', '-t', 'get', '-b', 'missing', '-f')
        rows = self.results(['-t am_lat -x tcp -d ^eth*', '-t put_bw -s 1M -T 2 -V', '-t alltoall'],
                            PPPERF, HERE, '-p', self.port, '-n', '5')
        self.assertEqual([row['provider'] for row in rows], ['tcp', 'shm', 'shm'])
        self.assertEqual(self.finish(server, 0, 'passes over -t -b -f\n').count('| Test:'), 3)

        server = self.start_server('-x', 'tcp')
        client = self.start_client('-t', 'am_lat', '-x', 'shm', '-d', 'lo', '-n', '5')
        for side in client, server:
            self.finish(side, 1, 'no provider joins')

    def test_ipv6(self):
        server = self.start_server('-6')
        self.finish(self.start_client('-6', '-t', 'fadd', '-n', '5'), 1, 'cannot find the IPv6')
        self.finish(self.start_client('-6', '-t', 'fadd', '-n', '5', host='::1'))
        self.assertIn('Accepted connection from ::1:', self.finish(server))

    def test_client_may_start_first(self):
        self.reserve_port()
        client = self.start_client('-t', 'fadd', '-n', '5')
        server = self.start('-p', self.port)
        self.finish(client)
        self.finish(server)


class Trouble(ServerTest):
    def test_bad_test_ends_both(self):
        for options, reason in {'': 'choose a test', '-t fadd -s 4': '-s must be 8',
                                '-t nothing': 'there is no test',
                                '-b missing': 'No such file'}.items():
            with self.subTest(options):
                server = self.start_server()
                for side in self.start_client(*options.split()), server:
                    self.finish(side, 2, reason)

    def test_failure_on_the_server_is_reported_by_the_client_which_goes_on(self):
        server = self.start_server(PP_MAX_PARCEL_SIZE='1K')
        result, rows = self.attempt(['-t am_lat -s 2K', '-t am_lat'],
                                    PPPERF, HERE, '-p', self.port, '-n', '5')
        self.assertEqual((result.returncode, rows[1]['iterations']), (1, 5))
        self.assertRegex(result.stderr, 'batch:1: .*max_parcel_size')
        self.finish(server, 1, 'max_parcel_size')

    def test_death_of_one_side_ends_the_other(self):
        for options, victim in (('am_lat', 0), ('am_bw -s 1M', 1), ('put_lat', 1), ('barrier', 0),
                                ('get -T 2 -E sleep', 1), ('am_bw -x tcp -d lo', 0)):
            with self.subTest(options):
                server = self.start_server()
                batch = self.batch_of([f'-t {options}', '-t am_lat'])
                sides = [server, self.start_client(*FOR_EVER, '-v', *batch)]
                self.assertIn('iterations', sides[1].stdout.readline())
                sides.pop(victim).kill()
                self.finish(sides[0], 1, 'ppperf: ' if victim else 'batch:1: ')

    def test_stray_connections_do_not_take_the_clients_place(self):
        server = self.start_server()
        self.connect().close()
        self.connect().sendall(b'GET / HTTP/1.1\r\n\r\n')
        self.connect().sendall(message('H', 'ppperf 0'))
        self.connect()
        self.finish(self.start_client('-t', 'fadd', '-n', '5'))
        self.finish(server, 0, 'the client does not answer')

    def test_peer_that_falls_silent_is_given_up(self):
        for sent in HELLO, HELLO + message('T', '-t fadd')[:-1], HELLO + message('T', '-t fadd'):
            with self.subTest(sent):
                server = self.start_server(program=FAULTY, IMPATIENT='1')
                self.connect().sendall(sent)
                self.finish(server, 1, 'the client does not answer')
        self.reserve_port().listen()
        client = self.start_client('-t', 'fadd', program=FAULTY, IMPATIENT='1')
        self.finish(client, 1, 'the server does not answer')

    def test_server_checks_what_a_client_sends(self):
        for sent, status, reason in (
            (message('T', '-t fadd -s 4') + message('B'), 2, '-s must be 8'),
            (message('T', '-t fadd -d lo\ttrace=.') + message('B'), 2, "not 'lo?trace=.'"),
            (message('T', '-t fadd'), 1, 'the client closed the connection'),
            (message('S'), 1, 'out of turn'),
            (b'T\xff\xff\xff\xff', 1, 'is not ppperf'),
        ):
            with self.subTest(sent):
                server = self.start_server()
                send_last(self.connect(), HELLO + sent)
                self.finish(server, status, reason)

    def test_client_checks_what_a_server_sends(self):
        listener = self.reserve_port()
        listener.listen()
        for sent, reason in ((b'SSH-2.0-stand-in\r\n', 'the server is not ppperf'),
                             (HELLO + message('A', 'no'), 'on the server: no'),
                             (HELLO + message('A'), 'the server closed the connection')):
            with self.subTest(sent):
                client = self.start_client('-t', 'fadd')
                with listener.accept()[0] as connection:
                    send_last(connection, sent)
                    self.finish(client, 1, reason)

    def test_port_that_is_taken_or_has_no_server(self):
        holder = self.reserve_port()
        result = run(PPPERF, HERE, '-p', self.port, '-t', 'am_lat')
        self.assertEqual(result.returncode, 1)
        self.assertIn('Connection refused; start `ppperf` there first', result.stderr)
        holder.listen()
        self.assert_fails(1, 'choose another with -p', PPPERF, '-p', self.port)
