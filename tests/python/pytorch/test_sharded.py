"""ShardedEmbeddingBags on several ranks, against one EmbeddingBag for each table."""

import copy
import functools
import os
import pickle
import re
import sys
import tempfile
import unittest
import warnings
from typing import NamedTuple
from unittest import mock

import documents
import heddle
import heddle.torch as ht
import torch
import torch.distributed.checkpoint as dcp
import torch.nn.functional as F
from devices import DEVICES
from heddle.torch.embeddings import sharded
from support import ROOT, run
from torch.distributed.checkpoint.state_dict import get_model_state_dict, set_model_state_dict
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close
from workers import LOOPBACK, WORLDS, Workers, World

STEPS, SEED = 20, 5
assert_same = functools.partial(assert_close, rtol=0, atol=0)


class Model(NamedTuple):
    tables: dict
    optimizer: object
    is_weighted: bool = False

    def sharded(self, plan="tables", device="cpu", group=None, seed=SEED):
        options = {"plan": plan, "process_group": group, "seed": seed, "device": device}
        return ht.ShardedEmbeddingBags(self.tables, optimizer=self.optimizer, **options)


# The table "tiny" has rows with over a thousand entries, and none for the last of three ranks.
TWO_WIDTHS = Model(
    {"a": (300, 16), "b": (500, 8), "tiny": (2, 16), "c": (1000, 16), "d": (70, 8), "e": (130, 16)},
    ht.RowwiseAdagrad(lr=0.1),
)
ONE_WIDTH = Model({n: s for n, s in TWO_WIDTHS.tables.items() if s[1] == 16}, TWO_WIDTHS.optimizer)
WEIGHTED = Model(ONE_WIDTH.tables, ht.EnsembleRowwiseAdagrad(step_ema=2, step_swap=5), True)
MIXED = {"c": "rows", "tiny": "rows", "a": 0}


class Batch(NamedTuple):
    """For each table, a list of the samples' indices and one of their weights."""

    indices: list
    weights: list
    grad: torch.Tensor

    def share(self, first, end):
        parts = ([bags[first:end] for bags in each] for each in self[:2])
        return Batch(*parts, self.grad[first:end])

    def flat(self, device, tables=slice(None)):
        indices, weights = ([bag for bags in each[tables] for bag in bags] for each in self[:2])
        return (
            torch.cat([torch.zeros(0, dtype=torch.int64), *indices]).to(device),
            torch.tensor([0, *map(len, indices)]).cumsum(0).to(device),
            torch.cat([torch.zeros(0), *weights]).to(device),
        )


def global_batch(model, step):
    """Step 3 has no samples, and step 4 no entries. The first 12 samples have weights of 1."""
    random = torch.Generator().manual_seed(step)
    samples, indices, weights = 0 if step == 3 else 30 + step, [], []
    for rows, _ in model.tables.values():
        lengths = torch.randint(0, 9, (samples,), generator=random)
        lengths[7::11], lengths[20:21] = 70 + step, 2500 * (step % 2)
        lengths = (lengths * (step != 4)).tolist()
        skewed = (torch.rand(sum(lengths), generator=random) ** 3 * rows).long()
        drawn = torch.rand(sum(lengths), generator=random)
        drawn[: sum(lengths[:12])] = 1
        indices.append(skewed.split(lengths) if samples else [])
        weights.append(drawn.split(lengths) if samples else [])
    columns = sum(width for _, width in model.tables.values())
    return Batch(indices, weights, torch.randn(samples, columns, generator=random).bfloat16())


def own_batch(model, step, world, rank):
    """The shares are uneven, and the ranks take turns at having none."""
    cuts = {1: [[]], 2: [[9], [0], [99], [21]], 3: [[9, 25], [0, 12], [12, 12], [4, 99], [0, 0]]}
    bounds = [0, *cuts[world.size][step % len(cuts[world.size])], 99]
    return global_batch(model, step).share(*bounds[rank : rank + 2])


def state_of(bags):
    """What this rank holds, by table."""
    return {
        name: {key: getattr(table, key).to("cpu", copy=True) for key in table.state_dict()}
        for name, table in bags.tables.items()
        if table.rows is not None
    }


def joined(states):
    names = {name for state in states for name in state}
    shards = {name: [state[name] for state in states if name in state] for name in names}
    return {
        name: {key: torch.cat([shard[key] for shard in each]) for key in each[0]}
        for name, each in shards.items()
    }


def made(world, model, plan, **options):
    bags = model.sharded(plan, world.device, world.group, **options)
    if world.backend == "nccl":
        bags._ranks.is_alone = False  # or one rank would make no call of NCCL
    return bags


def train(bags, world, rank, model, steps):
    outputs = []
    for step in steps:
        batch = own_batch(model, step, world, rank)
        indices, offsets, weights = batch.flat(world.device)
        has_weights = model.is_weighted and (world.size == 1 or (weights != 1).any())
        pooled = bags(indices, offsets, weights if has_weights else None)
        pooled.backward(batch.grad.to(world.device))
        outputs.append(pooled.detach().cpu())
    return outputs


def trained(world, rank, model, plan):
    bags = made(world, model, plan)
    return train(bags, world, rank, model, range(STEPS)), state_of(bags)


def unsharded(model, device):
    """Each step's output, and the last state."""
    first, bags, outputs = model.sharded().tables, {}, []
    for k, (name, shape) in enumerate(model.tables.items()):
        options = {"mode": "sum", "seed": SEED + k, "device": device}
        bags[name] = ht.EmbeddingBag(*shape, optimizer=model.optimizer, **options)
        bags[name].weight.copy_(first[name].weight)
    for step in range(STEPS):
        batch, pooled = global_batch(model, step), []
        for k, bag in enumerate(bags.values()):
            indices, offsets, weights = batch.flat(device, slice(k, k + 1))
            pooled.append(bag(indices, offsets[:-1], weights if model.is_weighted else None))
        outputs.append(torch.cat(pooled, 1))
        outputs[-1].backward(batch.grad.to(device))
    states = {name: bag.cpu().state_dict() for name, bag in bags.items()}
    for state in states.values():
        del state["step"]
    return [output.detach().cpu() for output in outputs], states


def saved(world, rank, plan, folder):
    bags = made(world, TWO_WIDTHS, plan)
    train(bags, world, rank, TWO_WIDTHS, range(STEPS // 2))
    dcp.save({"bags": bags.state_dict()}, checkpoint_id=folder, process_group=world.group)


def resumed(world, rank, plan, folder):
    bags = made(world, TWO_WIDTHS, plan)
    state = {"bags": bags.state_dict()}
    dcp.load(state, checkpoint_id=folder, process_group=world.group)
    bags.load_state_dict(state["bags"])
    train(bags, world, rank, TWO_WIDTHS, range(STEPS // 2, STEPS))
    return state_of(bags)


def error_of(call, *args):
    try:
        call(*args)
    except heddle.Error as error:
        return str(error)
    return "no error"


def with_faults(world, rank, model, plan):
    """The last rank spoils a batch in each way. Then all train as if nothing had happened."""
    bags, errors = made(world, model, plan), []
    indices, offsets, weights = global_batch(model, 0).flat(world.device)

    def changed(x, at, value):
        return x.index_fill(0, x.new_tensor([at]), value)

    for spoiled in (
        (changed(indices, 5, 300), offsets),
        (changed(indices, len(indices) - 1, -1), offsets),
        (changed(indices, 5, 2**32), offsets),
        (indices, changed(offsets, 40, 0)),
        (indices, changed(offsets, 40, 2**40)),
        (indices, offsets[:-1]),
        (indices.float(), offsets),
        (indices, offsets, weights.requires_grad_()),
    ):
        errors.append(error_of(bags, *(spoiled if rank == world.size - 1 else (indices, offsets))))
    train(bags, world, rank, model, range(STEPS))
    return errors, state_of(bags)


def in_disagreement(world, rank):
    batch = global_batch(TWO_WIDTHS, 3).flat(world.device)[:2]
    of_seeds = error_of(made(world, TWO_WIDTHS, "tables", seed=rank), *batch)
    with torch.set_grad_enabled(rank == 0):
        return of_seeds, error_of(made(world, TWO_WIDTHS, "tables"), *batch)


def pickled(world, _):
    return pickle.dumps(made(world, TWO_WIDTHS, "tables"))


def error_of_unpickled(world, _, data):
    return error_of(pickle.loads(data), *global_batch(TWO_WIDTHS, 0).flat(world.device)[:2])


def trained_as_a_copy(world, rank):
    bags = copy.deepcopy(made(world, TWO_WIDTHS, "tables"))
    train(bags, world, rank, TWO_WIDTHS, range(STEPS))
    return state_of(bags)


class Scorer(torch.nn.Module):
    def __init__(self, bags):
        super().__init__()
        self.bags, self.dense = bags, torch.nn.Linear(80, 1, bias=False)
        torch.nn.init.constant_(self.dense.weight, 0.5)

    def forward(self, indices, offsets):
        return self.dense(self.bags(indices, offsets).float())


def under_ddp(world, rank):
    model = Scorer(made(world, TWO_WIDTHS, MIXED)).to(world.device)
    wrapped = DistributedDataParallel(model, process_group=world.group)
    for step in range(3):
        batch = own_batch(TWO_WIDTHS, step, world, rank)
        scores = wrapped(*batch.flat(world.device)[:2])
        scores.backward(batch.grad[:, :1].float().to(world.device))
    return model.dense.weight.grad.cpu() * world.size, state_of(model.bags)


def restored_under_ddp(world, rank, folder):
    first, second = (Scorer(made(world, TWO_WIDTHS, MIXED, seed=seed)) for seed in (0, 1))
    saving, loading = (
        DistributedDataParallel(m, process_group=world.group) for m in (first, second)
    )
    dcp.save(get_model_state_dict(saving), checkpoint_id=folder, process_group=world.group)
    state = get_model_state_dict(loading)
    dcp.load(state, checkpoint_id=folder, process_group=world.group)
    set_model_state_dict(loading, state)
    return state_of(second.bags), state_of(first.bags)


def planned(world, _):
    # With their moments, they take 18,000, 21,600, 6000 and 1980 bytes.
    tables = {"long": (900, 8), "wide": (600, 16), "given": (300, 8), "small": (99, 8)}
    model = Model(tables | {"cut": (5000, 8)}, ht.RowwiseAdagrad())
    return made(world, model, {"given": 0, "cut": "rows"}).plan


class ManyRanks(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.workers, cls.references = Workers(), {}
        cls.addClassCleanup(cls.workers.close)

    def reference(self, model, device):
        if (key := (id(model), device)) not in self.references:
            self.references[key] = unsharded(model, device)
        return self.references[key]

    def check_training(self, model, plan, world):
        """Gives each step's output, and the unsharded one."""
        wanted, state = self.reference(model, world.device)
        outputs, states = zip(*self.workers.run(world, trained, model, plan), strict=True)
        assert_same(joined(states), state)
        return [*map(torch.cat, zip(*outputs, strict=True))], wanted

    def test_by_table_any_number_of_ranks_gives_the_same_bits(self):
        for world in WORLDS:
            for model in TWO_WIDTHS, WEIGHTED:
                with self.subTest(world=world, optimizer=model.optimizer):
                    assert_same(*self.check_training(model, "tables", world))

    def test_by_rows_sums_are_rounded_once_and_repeat(self):
        for world in WORLDS:
            for model, plan in (TWO_WIDTHS, "rows"), (WEIGHTED, MIXED):
                with self.subTest(world=world, plan=plan):
                    got, wanted = self.check_training(model, plan, world)
                    assert_close(got, wanted, rtol=2**-7, atol=1e-5)
                    # Partial sums in bf16 would change far more of them.
                    self.assertLess((torch.cat(got) != torch.cat(wanted)).float().mean(), 0.002)
                    assert_same(self.check_training(model, plan, world)[0], got)

    def test_a_checkpoint_resumes_on_other_ranks_and_under_another_plan(self):
        moves = [(World(2), "tables", World(3), "tables"), (World(2), "rows", World(3), "rows")]
        moves += [(World(3), MIXED, World(2), {"a": "rows"})]
        if "cuda" in DEVICES:
            moves += [(World(2, "cuda"), MIXED, World(1, "cuda", "nccl"), "rows")]
        for before, plan, after, next_plan in moves:
            with self.subTest(before=before, plan=plan), tempfile.TemporaryDirectory() as folder:
                self.workers.run(before, saved, plan, folder)
                states = self.workers.run(after, resumed, next_plan, folder)
                assert_same(joined(states), self.reference(TWO_WIDTHS, after.device)[1])

    def test_a_fault_on_one_rank_raises_on_all_and_changes_no_table(self):
        messages = [
            "indices holds 300 at position 5, outside the 300 rows of the table a",
            r"indices holds -1 at position \d+, outside the 130 rows of the table e",
            "indices holds 4294967296 at position 5",
            "offsets holds 0 at position 40, which runs backwards",
            "offsets holds 1099511627776 at position 40, past the end",
            r"offsets must have an element for each sample of each of the \d tables",
            "indices must be int32 or int64",
            "the weights of sharded tables get no gradient",
        ]
        # One rank with one width finds its faults in another order.
        cases = [(World(1, device), ONE_WIDTH, "tables") for device in DEVICES]
        cases += [(world, TWO_WIDTHS, plan) for world in WORLDS for plan in ("tables", MIXED)]
        for world, model, plan in cases:
            with self.subTest(world=world, plan=plan):
                errors, states = zip(
                    *self.workers.run(world, with_faults, model, plan), strict=True
                )
                for on_a_rank in errors:
                    for error, message in zip(on_a_rank, messages, strict=True):
                        self.assertRegex(error, f"^on rank {world.size - 1}, {message}")
                assert_same(joined(states), self.reference(model, world.device)[1])

    def test_ranks_that_disagree_all_raise(self):
        for of_seeds, of_training in self.workers.run(World(2), in_disagreement):
            self.assertIn("ranks 0 and 1 were given different tables, plans or seeds", of_seeds)
            self.assertIn("rank 0 will update the tables, but on rank 1 gradients", of_training)

    def test_tables_that_were_made_for_another_rank_raise_on_all(self):
        for data, message in {
            self.workers.run(World(3), pickled)[0]: "rank 0 of 3, but this is rank 1 of 3",
            pickle.dumps(TWO_WIDTHS.sharded()): r"rank 0 of 1, but this is rank \d of 3",
        }.items():
            for error in self.workers.run(World(3), error_of_unpickled, data):
                self.assertRegex(error, f"the tables were made for {message}")

    def test_a_copy_on_a_group_of_its_own_trains(self):
        states = self.workers.run(World(2), trained_as_a_copy)
        assert_same(joined(states), self.reference(TWO_WIDTHS, "cpu")[1])

    def test_ddp_averages_the_dense_gradients_and_leaves_the_tables(self):
        for device in DEVICES:
            ((gradient, state),) = self.workers.run(World(1, device), under_ddp)
            for world in (each for each in WORLDS[1:] if each.device == device):
                with self.subTest(world=world):
                    gradients, states = zip(*self.workers.run(world, under_ddp), strict=True)
                    assert_same(joined(states), state)
                    assert_close(gradients, [gradient] * world.size, rtol=1e-3, atol=0.01)

    def test_pytorchs_helpers_restore_a_model_under_ddp(self):
        with tempfile.TemporaryDirectory() as folder:
            for got, wanted in self.workers.run(World(2), restored_under_ddp, folder):
                assert_same(got, wanted)

    def test_the_default_plan_balances_bytes(self):
        plans = self.workers.run(World(2), planned)
        self.assertEqual(plans, [{"long": 0, "wide": 1, "given": 0, "small": 1, "cut": "rows"}] * 2)


class OneProcess(unittest.TestCase):
    def test_it_pools_as_pytorch_does_from_offsets_that_leave_entries_out(self):
        for device in DEVICES:
            bags, batch = TWO_WIDTHS.sharded().to(device), global_batch(TWO_WIDTHS, 1)
            indices, offsets, _ = batch.flat(device)
            pooled = bags(F.pad(indices, (3, 4), value=-1), offsets + 3)
            wanted = []
            for k, table in enumerate(bags.tables.values()):
                indices, offsets, _ = batch.flat("cpu", slice(k, k + 1))
                weight = table.weight.cpu().double()
                wanted.append(F.embedding_bag(indices, weight, offsets[:-1], mode="sum"))
            assert_close(pooled.cpu().double(), torch.cat(wanted, 1), rtol=2**-8, atol=1e-4)

    def test_hundreds_of_tables_of_a_width_are_pooled_and_updated_in_one_call(self):
        bags = Model({f"t{k}": (9, 16) for k in range(300)}, ht.RowwiseAdagrad()).sharded()
        with (
            mock.patch.object(sharded, "pool_shards", wraps=sharded.pool_shards) as pool,
            mock.patch.object(sharded, "update_shards", wraps=sharded.update_shards) as update,
        ):
            bags(torch.full((1200,), 4), torch.arange(601) * 2).sum().backward()
        self.assertEqual((pool.call_count, update.call_count), (1, 1))
        moments = torch.stack([table.moment for table in bags.tables.values()])
        assert_same(moments, (torch.arange(9) == 4).expand(300, 9) * 16.0)

    def test_a_copy_trains_by_itself_on_one_sample_and_odd_widths(self):
        for device in DEVICES:
            rule = ht.RowwiseAdagrad(lr=1, stochastic_rounding=False)
            original = Model({"a": (5, 3), "b": (1, 1)}, rule).sharded(device=device)
            bags, old = copy.deepcopy(original), state_of(original)
            indices, offsets = (torch.tensor(x, device=device).int() for x in ([2], [0, 1, 1]))
            pooled = bags(indices, offsets)
            pooled.sum().backward()
            assert_same(pooled[0].cpu(), F.pad(old["a"]["weight"][2], (0, 1)))
            assert_same(state_of(original), old)
            old["a"]["weight"][2] -= 1
            old["a"]["moment"][2] = 1
            assert_same(state_of(bags), old)

    def test_inference_mode_and_a_gradient_with_a_history_change_no_bit(self):
        batch = global_batch(ONE_WIDTH, 0)
        for device in DEVICES:
            bags, plain = (ONE_WIDTH.sharded(device=device) for _ in range(2))
            given, grad = batch.flat(device)[:2], batch.grad.to(device)
            with torch.inference_mode():
                inferred = bags(*given)
            pooled = bags(*given)
            assert_same(inferred, pooled.detach())
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*create_graph=True")
                pooled.backward(grad.clone().requires_grad_(), create_graph=True)
            plain(*given).backward(grad)
            assert_same(state_of(bags), state_of(plain))

    def test_it_trains_inside_a_compiled_function(self):
        bags, batch = [ONE_WIDTH.sharded() for _ in range(2)], global_batch(ONE_WIDTH, 0)
        given = batch.flat("cpu")[:2]
        torch.compile(lambda: bags[0](*given) * 2, backend="eager")().backward(batch.grad)
        bags[1](*given).backward(batch.grad * 2)
        assert_same(*map(state_of, bags))

    def test_tables_start_uniform_within_their_bounds_and_unlike_each_other(self):
        tables = TWO_WIDTHS.sharded().tables
        a, c = (tables[name].weight.double() * len(tables[name].rows) ** 0.5 for name in "ac")
        for scaled in a, c:
            self.assertAlmostEqual(scaled.abs().max().item(), 1, delta=0.01)
            self.assertAlmostEqual(scaled.mean().item(), 0, delta=0.03)
            self.assertAlmostEqual(scaled.var(0).mean().item(), 1 / 3, delta=0.02)
        self.assertLess((a * c[:300]).mean().abs(), 0.02)

    def test_load_state_dict_takes_whole_tables_and_names_what_is_wrong(self):
        bags, other = ONE_WIDTH.sharded("rows"), ONE_WIDTH.sharded(seed=1).state_dict()
        self.assertEqual([*other][:3], ["step", "tables.a.weight", "tables.a.moment"])
        bags.load_state_dict(other)
        assert_same(bags.state_dict(), other)
        other |= {"tables.a.weight": torch.zeros(3), "tables.a.bias": other.pop("tables.e.moment")}
        with self.assertRaises(RuntimeError) as caught:
            bags.load_state_dict(other)
        self.assertRegex(str(caught.exception), 'Missing key.*"tables.e.moment"')
        self.assertRegex(str(caught.exception), 'Unexpected key.*"tables.a.bias"')
        self.assertIn("tables.a.weight must have the shape [300, 16]", str(caught.exception))

    def test_bad_tables_and_plans_are_named(self):
        for message, (tables, plan) in {
            "tables must map at least one name": ({}, "tables"),
            "must be a string with no dot": ({"a.b": (4, 8)}, "tables"),
            "cannot be named 'items'": ({"items": (400, 8)}, "tables"),
            r"the table a must be \(rows, width\)": ({"a": 4}, "tables"),
            "the width of a must be an integer from 1": ({"a": (4, 0)}, "tables"),
            "rank 0 would hold 4294967296 rows of width 8": ({"a": (2**32, 8)}, "tables"),
            "plan must be 'tables', 'rows' or a dict": ({"a": (4, 8)}, "columns"),
            "the plan names 'b', which is none": ({"a": (4, 8)}, {"b": 0}),
            "a rank below 1, but gives 1": ({"a": (4, 8)}, {"a": 1}),
        }.items():
            with self.subTest(message):
                self.assertRaisesRegex(heddle.Error, message, Model(tables, None).sharded, plan)
        with self.assertRaisesRegex(heddle.Error, "cannot be on the meta device"):
            ONE_WIDTH.sharded(device="meta")

    @unittest.skipUnless((ROOT / "docs").exists(), "the kit has no manual")
    def test_the_manuals_code_runs(self):
        blocks = [block for block in documents.blocks() if block.page.endswith("sharding.md")]
        self.assertGreater(len(blocks), 2)
        names = {}
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            self.addCleanup(os.chdir, os.getcwd())
            os.chdir(folder)
            for block in blocks:
                exec(f"{block.note}\n{block.code}", names)
        self.assertEqual(names["bags"].step.item(), 1)


class Tutorial(unittest.TestCase):
    def test_the_dlrm_learns_under_torchrun_and_resumes_on_another_number_of_ranks(self):
        def losses(ranks, steps):
            torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
            local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
            script = ROOT / "tutorials/sharded_dlrm/dlrm.py"
            options = [f"--steps={steps}", f"--checkpoint={os.path.join(folder, 'saved')}"]
            text = run(*torchrun, *local, script, *options, **LOOPBACK).stdout
            return {int(s): float(x) for s, x in re.findall(r"step +(\d+): loss ([\d.]+)", text)}

        with tempfile.TemporaryDirectory() as folder:
            first, second = losses(2, 100), losses(1, 120)
        self.assertEqual([*second], [120])
        # The tables alone can tell which ids are clicked.
        self.assertLess(first[100], first[20] - 0.1)
        self.assertLess(second[120], first[100] + 0.02)
