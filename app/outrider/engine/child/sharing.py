"""Lending this machine's devices."""

from outrider.engine.child import gate
from outrider.engine.child.dispatch import handle
from outrider.engine.child.session import Session
from outrider.engine.sharing import Share, Sharing
from outrider.errors import OutriderError
from outrider.hardware.host import usable_cores
from outrider.runtime import devices


@handle.register
def _share(request: Share, session: Session) -> None:
    devices.require_rpc()
    if request.owner_only:
        host, port = gate.inside()
    else:
        host, port = request.host, request.port
        gate.listen(request).close()  # llama.cpp would not say why it cannot listen
    local = devices.local_backends()
    lent = local[:-1] or local
    session.emit(Sharing(tuple(backend.device.name for backend in lent)))
    devices.serve(f"{host}:{port}", lent, request.threads or usable_cores())
    raise OutriderError(f"llama.cpp stopped listening on {request.host}:{request.port}.")
