import struct

from support import CPU_REF, assert_close, run_slipstream


def expected_outputs(model, inputs, **options):
    return run_slipstream(model, [inputs], CPU_REF, options).outputs


def assert_same(actual, expected, atol=2e-5, steps=0):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_close(ours, theirs, atol=atol, steps=steps)


def run_checked(worker, model, inputs, backend="GpuAcc", atol=2e-5, steps=0, **options):
    """All of it runs on `backend`, and gives what CpuRef gives."""
    run = worker.run(model, [inputs], **options)
    assert set(run.backends) == {backend}, run.refusals
    assert_same(run.outputs, expected_outputs(model, inputs, rounding=options.get("rounding")), atol, steps)
    return run


def run_cleanly(worker, model, inputs, **arguments):
    """The driver prints nothing either, as Oclgrind would for a race or a stray access."""
    run = run_checked(worker, model, inputs, **arguments)
    assert [line for line in run.log.splitlines() if not line.startswith(("Slipstream", "INFO"))] == []
    return run


def rewrite_records(path, change):
    """Passes each value of a tuning file or program cache through `change`, and leaves the file well formed."""
    data = path.read_bytes()

    def skip_string(at):
        return at + 4 + struct.unpack_from("<I", data, at)[0]

    at = skip_string(12) + 4
    out = data[:at]
    while at < len(data) - 8:
        value, end = skip_string(at), skip_string(skip_string(at))
        changed = change(data[value + 4 : end])
        out += data[at:value] + struct.pack("<I", len(changed)) + changed
        at = end
    checksum = 0xCBF29CE484222325
    for byte in out:
        checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
    path.write_bytes(out + struct.pack("<Q", checksum))
