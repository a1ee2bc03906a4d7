"""Runs a command as a cluster whose tasks each have a network namespace and an address.

Start it in a network namespace of its own. Once the chief has saved, the hosts that
`sys.argv[1]` names are cut off for ten seconds.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

cut_off, model_dir, *command = sys.argv[1:]
jobs = ["chief", "worker", "worker", "ps", "ps", "ps"]
cluster = {job: [f"10.7.0.{at + 1}:2222" for at in range(6) if jobs[at] == job] for job in jobs}


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


def checkpoints():
    return set(Path(model_dir).glob("checkpoints/step-*"))


ip("link add switch up type bridge")
hosts, before = [], checkpoints()
try:
    for at, job in enumerate(jobs):
        config = {"cluster": cluster, "task": {"type": job, "index": jobs[:at].count(job)}}
        join = f"echo; read _; ip addr add 10.7.0.{at + 1}/24 dev eth0; ip link set eth0 up"
        host = subprocess.Popen(
            ["unshare", "-n", "sh", "-c", f'{join}; ip link set lo up; exec "$@"', "-", *command],
            env=os.environ | {"TF_CONFIG": json.dumps(config), "no_grpc_proxy": "10.7.0.0/24"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        hosts.append(host)
        host.stdout.readline()
        ip(f"link add port{at} up master switch type veth peer name eth0 netns {host.pid}")
        host.stdin.close()
    while checkpoints() <= before and hosts[0].poll() is None:
        time.sleep(0.01)
    for state in ("nomaster", "master switch"):
        for at in cut_off.split(","):
            ip(f"link set port{at} {state}")
        time.sleep(10 * (state == "nomaster"))
        assert hosts[0].poll() is None, "the run ended before the partition did"
    print(hosts[0].stdout.read().decode())
    assert [host.wait(60) for host in hosts] == [0] * len(hosts)
finally:
    for host in hosts:
        host.kill()
