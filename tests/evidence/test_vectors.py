"""The published test vectors for Merkle trees, signed notes and canonical JSON."""

import json
import struct
from base64 import b64decode

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from decision_ledger.evidence import NotVerified, merkle
from decision_ledger.evidence.notes import Checkpoint, VerifierKey, open_note, sign_note
from decision_ledger.store.canonical import canonical
from tests.support.shared import shared_file


def vectors(name):
    return json.loads(shared_file(f"vectors/{name}.json").read_text(encoding="utf-8"))


def subtrees(leaves):
    def subtree(start, height):
        return (
            merkle.node_hash(subtree(start, height - 1), subtree(start + 2 ** (height - 1), height - 1))
            if height
            else leaves[start]
        )

    return subtree


def test_roots():
    given, tree = vectors("rfc6962_roots"), merkle.Frontier()
    roots = [tree.root]
    for leaf, expected in zip(given["leaves"], given["leaf_hashes"], strict=True):
        tree.append(hash := merkle.leaf_hash(bytes.fromhex(leaf)))
        assert hash.hex() == expected
        roots.append(tree.root)
    assert [root.hex() for root in roots] == given["roots"]


def test_inclusion_proofs_are_judged_and_made_as_published():
    given, made = vectors("rfc6962_inclusion"), 0
    hashes, leaves = (
        [bytes.fromhex(each) for each in given["hashes"]],
        [bytes.fromhex(each) for each in vectors("rfc6962_roots")["leaf_hashes"]],
    )
    for case in given["cases"]:
        proof, leaf = [hashes[each] for each in case["proof"]], hashes[case["leaf_hash"]]
        assert merkle.is_included(leaf, case["index"], case["size"], proof, hashes[case["root"]]) is case["valid"], (
            case["name"]
        )
        if case["valid"] and leaf in leaves:
            assert merkle.inclusion_proof(subtrees(leaves), case["index"], case["size"]) == proof
            made += 1
    assert (len(given["cases"]), made >= 4) == (98, True)


def test_consistency_proofs_are_judged_and_made_as_published():
    given = vectors("rfc6962_consistency")
    hashes, leaves = (
        [bytes.fromhex(each) for each in given["hashes"]],
        [bytes.fromhex(each) for each in vectors("rfc6962_roots")["leaf_hashes"]],
    )
    for case in given["cases"]:
        sizes, proof = (case["size1"], case["size2"]), [hashes[each] for each in case["proof"]]
        assert merkle.is_consistent(*sizes, proof, hashes[case["root1"]], hashes[case["root2"]]) is case["valid"], case[
            "name"
        ]
        if case["valid"]:
            assert merkle.consistency_proof(subtrees(leaves), *sizes) == proof
    assert len(given["cases"]) == 98


def test_signed_notes():
    first, second = cases = vectors("signed_note")["cases"]
    for case in cases:
        key = VerifierKey.parse(case["vkey"])
        assert (str(key), key.id.hex(), open_note(case["note"], [key])[0]) == (
            case["vkey"],
            case["key_id"],
            case["text"],
        )
    signer = Ed25519PrivateKey.from_private_bytes(b64decode(second["example_signer_key"].split("+", 4)[4])[1:])
    assert sign_note(second["text"], "PeterNeumann", signer) == second["note"]

    key, cosigned = VerifierKey.parse(first["vkey"]), first["note"] + second["note"].rpartition("\n\n")[2]
    assert open_note(cosigned, [key])[0] == first["text"]
    for note, keys in [
        (second["note"], [key]),
        (cosigned, [key, VerifierKey.parse(second["vkey"])]),
        (first["note"].replace("example message", "altered message"), [key]),
        (first["note"].replace("\n", "\r\n"), [key]),
        (first["note"].rstrip(), [key]),
    ]:
        with pytest.raises(NotVerified):
            open_note(note, keys)


def test_checkpoints():
    given, tree = vectors("tlog_checkpoints"), merkle.Frontier()
    for note, entry in zip(given["checkpoints"], [*given["entries"], ""], strict=True):
        checkpoint = Checkpoint.open(note, [VerifierKey.parse(given["vkey"])])
        assert (checkpoint.size, checkpoint.root) == (tree.size, tree.root)
        tree.append(merkle.leaf_hash(entry.encode()))


def test_canonical_json():
    for case in vectors("rfc8785_documents")["cases"]:
        assert canonical(json.loads(case["input"])) == case["output"].encode(), case["name"]
    for case in vectors("rfc8785_numbers")["cases"]:
        [number] = struct.unpack(">d", bytes.fromhex(case["ieee754"]))
        if case["output"] is None:
            with pytest.raises(ValueError, match="not representable"):
                canonical(number)
        else:
            assert canonical(number) == case["output"].encode()
