"""heddle.torch.EmbeddingBag against PyTorch's bags, and its rules against formulas in fp64."""

import copy
import io
import unittest

import heddle
import heddle.torch as ht
import torch
import torch.nn.functional as F
from devices import DEVICES
from torch.testing import assert_close

ROWS, WIDTH = 200, 16
# Around the lengths at which sums are cut into chunks and runs.
LENGTHS = [3, 0, 64, 65, 1, 96, 1023, 1024, 0, 2200, 5]


def batch(seed, device, lengths=LENGTHS):
    """Row 7 has about half of the entries, and rows from 150 on have none."""
    random = torch.Generator().manual_seed(seed)
    index = (torch.rand(sum(lengths), generator=random) ** 3 * 150).long()
    index[torch.rand(len(index), generator=random) < 0.5] = 7
    offsets = torch.tensor([0, *lengths[:-1]]).cumsum(0)
    grad = torch.randn(len(lengths), WIDTH, generator=random).bfloat16()
    return index.to(device), offsets.to(device), grad.to(device)


def bag_of(optimizer, device, mode="sum", **options):
    torch.manual_seed(0)
    return ht.EmbeddingBag(ROWS, WIDTH, optimizer=optimizer, mode=mode, device=device, **options)


def exact(bag, index, offsets, grad, weights=None):
    """The pooled rows, and the gradients of the table and of the weights."""
    table, weights = (
        x if x is None else x.detach().cpu().double().requires_grad_()
        for x in (bag.weight, weights)
    )
    options = {name: getattr(bag, name) for name in ("mode", "include_last_offset", "padding_idx")}
    offsets = offsets if offsets is None else offsets.cpu()
    pooled = F.embedding_bag(index.cpu(), table, offsets, per_sample_weights=weights, **options)
    pooled.backward(grad.cpu().double())
    return pooled.detach(), table.grad, None if weights is None else weights.grad


def state_of(bag):
    return {name: x.to("cpu", torch.float64, copy=True) for name, x in bag.state_dict().items()}


def assert_near(got, wanted, steps=0.5):
    """Within so many steps of its own type, and the error of sums in fp32."""
    rtol = max(steps * torch.finfo(got.dtype).eps, 1e-4)
    assert_close(got.detach().cpu().double(), wanted, rtol=rtol, atol=1e-5 * wanted.abs().max())


class Training(unittest.TestCase):
    def check_adagrad(self, bag, index, offsets, grad, weights=None):
        old, rule = state_of(bag), bag.optimizer
        wanted, g, of_weights = exact(bag, index, offsets, grad, weights)
        pooled = bag(index, offsets, weights)
        pooled.backward(grad)
        assert_near(pooled, wanted)
        is_named = g.any(1)
        h = g + rule.weight_decay * old["weight"] * is_named[:, None]
        moment = old["moment"] + h.square().mean(1)
        weight = old["weight"] - rule.lr / (moment.sqrt() + rule.eps)[:, None] * h
        assert_near(bag.moment, moment)
        assert_near(bag.weight, weight, 1 if rule.stochastic_rounding else 0.5)
        self.assertTrue(torch.equal(state_of(bag)["weight"][~is_named], old["weight"][~is_named]))
        self.assertEqual(bag.step.item(), old["step"] + 1)
        if weights is not None:
            assert_near(weights.grad, of_weights)

    def test_sums_train_by_the_formula_while_the_rate_changes(self):
        for device in DEVICES:
            bag = bag_of(ht.RowwiseAdagrad(), device)
            for step, rate in enumerate([0.5, 0.25, 1.0]):
                bag.optimizer.lr = rate
                self.check_adagrad(bag, *batch(step, device))

    def test_a_rate_in_a_tensor_may_change_in_place(self):
        by_number, by_tensor = (bag_of(ht.RowwiseAdagrad(lr), "cpu") for lr in (1, torch.ones(())))
        index, offsets, grad = batch(0, "cpu")
        for rate in 0.5, 0.125:
            by_number.optimizer.lr = rate
            by_tensor.optimizer.lr.fill_(rate)
            for bag in by_number, by_tensor:
                bag(index, offsets).backward(grad)
        assert_close(state_of(by_tensor), state_of(by_number), rtol=0, atol=0)

    def test_means_leave_out_the_padding_in_an_fp32_table_with_decay(self):
        for device in DEVICES:
            rule = ht.RowwiseAdagrad(lr=0.5, weight_decay=0.1, decay="l2")
            options = {"padding_idx": 7 - ROWS, "dtype": torch.float32, "include_last_offset": True}
            bag = bag_of(rule, device, "mean", **options)
            index, offsets, grad = batch(0, device)
            self.check_adagrad(bag, index, F.pad(offsets, (0, 1), value=len(index)), grad.float())
            self.assertFalse(bag.weight[7].any())

    def test_weights_get_their_gradient_from_the_table_as_it_was(self):
        for device in DEVICES:
            bag = bag_of(ht.RowwiseAdagrad(lr=0.5, stochastic_rounding=False), device)
            index, _, grad = batch(0, device, [70] * 9)
            weights = torch.rand(9, 70, device=device, requires_grad=True)
            self.check_adagrad(bag, index.view(9, 70), None, grad, weights)

    def test_calls_that_share_a_table_give_their_weights_the_rows_that_they_read(self):
        for device in DEVICES:
            bag = bag_of(ht.RowwiseAdagrad(lr=0.5), device, padding_idx=7)
            bag.weight[7] = 1
            batches = [batch(seed, device) for seed in range(3)]
            weights = [torch.rand(sum(LENGTHS), device=device, requires_grad=True) for _ in batches]
            calls = [*zip(batches, weights, strict=True)]
            wanted = [exact(bag, *each, own)[2] for each, own in calls]
            pooled = [bag(*each[:2], own) for each, own in calls]
            torch.autograd.backward(pooled, [each[2] for each in batches])
            self.assertEqual(bag.step.item(), 3)
            for own, gradient in zip(weights, wanted, strict=True):
                assert_near(own.grad, gradient)

    def test_the_ensemble_averages_and_swaps_at_its_steps(self):
        for device in DEVICES:
            rule = ht.EnsembleRowwiseAdagrad(lr=0.5, momentum=0.75, step_ema=2, step_swap=4)
            bag = bag_of(rule, device)
            index, offsets, grad = batch(0, device)
            for step in range(1, 5):
                old, g = state_of(bag), exact(bag, index, offsets, grad)[1]
                bag(index, offsets).backward(grad)
                named, moment = g.any(1), old["moment"] + g.square().mean(1)
                weight = old["weight"] - 0.5 / (moment.sqrt() + 1e-8)[:, None] * g
                average = old["average"] if step % 2 else weight / 4 + old["average"] * 0.75
                assert_near(bag.average[named], average[named], 1)
                assert_near(bag.weight[named], (average if step == 4 else weight)[named], 1)
                self.assertEqual(bag.row_counter[named].unique().tolist(), [step // 2 * 2])
            self.assertTrue(torch.equal(bag.weight[named], bag.average[named]))

    def test_stochastic_rounding_keeps_steps_too_small_for_bf16(self):
        for device in DEVICES:
            tables = []
            for seed in 0, 1:
                bag = bag_of(ht.RowwiseAdagrad(lr=2**-10), device, seed=seed)
                bag.weight.fill_(1.5)  # where a step of bf16 is 2^-7
                index = torch.arange(ROWS - 10, device=device)
                for _ in range(8):
                    bag.moment.zero_()
                    pooled = bag(index, index[::19].contiguous())
                    pooled.backward(torch.ones_like(pooled))
                tables.append((1.5 - bag.weight[index].double()) * 2**7)
            for moved in tables:
                # Each element is a binomial of 8 tries at 1/8, along either axis.
                self.assertAlmostEqual(moved.mean().item(), 1, delta=0.07)
                for axis in 0, 1:
                    self.assertAlmostEqual(moved.var(axis).mean().item(), 7 / 8, delta=0.12)
            self.assertFalse(torch.equal(*tables))

    def test_a_state_dict_and_a_copy_go_on_with_the_same_bits(self):
        def train(bag, steps):
            for step in steps:
                index, offsets, grad = batch(step, bag.weight.device)
                bag(index, offsets).backward(grad)
            return bag.state_dict()

        for device in DEVICES:
            bag, file = bag_of(ht.RowwiseAdagrad(), device), io.BytesIO()
            torch.save(train(bag, range(2)), file)
            self.assertEqual([*bag.state_dict()], ["weight", "moment", "step"])
            resumed, copied = bag_of(ht.RowwiseAdagrad(), "cpu").to(device), copy.deepcopy(bag)
            resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
            for other in resumed, copied:
                train(other, range(2, 4))
            for other in resumed, copied:
                self.assertFalse(torch.equal(other.weight, bag.weight))
            train(bag, range(2, 4))
            for other in resumed, copied:
                assert_close(other.state_dict(), bag.state_dict(), rtol=0, atol=0)

    def test_a_table_is_frozen_without_an_optimizer_or_gradients(self):
        bag, (index, offsets, _) = bag_of(ht.RowwiseAdagrad(), "cpu"), batch(0, "cpu")
        with torch.inference_mode():
            pooled = bag(index, offsets)
        bag.optimizer = None
        self.assertTrue(torch.equal(bag(index, offsets), pooled))
        self.assertFalse(bag(index, offsets).requires_grad)
        self.assertEqual([*bag.parameters()], [])

    def test_a_change_of_the_models_type_leaves_the_table_and_its_state(self):
        bag = bag_of(ht.RowwiseAdagrad(), "cpu").half()
        self.assertEqual((bag.weight.dtype, bag.moment.dtype), (torch.bfloat16, torch.float32))

    def test_it_trains_inside_a_compiled_function(self):
        bags = [bag_of(ht.RowwiseAdagrad(), "cpu") for _ in range(2)]
        index, offsets, grad = batch(0, "cpu")
        torch.compile(lambda: bags[0](index, offsets) * 2, backend="eager")().backward(grad)
        bags[1](index, offsets).backward(grad * 2)
        assert_close(bags[0].state_dict(), bags[1].state_dict(), rtol=0, atol=0)

    def test_a_batch_may_have_no_entries_or_no_bags(self):
        for device in DEVICES:
            bag, (index, offsets, grad) = bag_of(ht.RowwiseAdagrad(), device), batch(0, device)
            bag(index, offsets).backward(grad)
            old = state_of(bag)
            for bags in 4, 0:
                pooled = bag(index[:0], offsets[:bags] * 0)
                pooled.backward(grad[:bags])
                self.assertTrue(torch.equal(pooled, grad[:bags] * 0))
            assert_close(state_of(bag), old | {"step": old["step"] + 2}, rtol=0, atol=0)


class Errors(unittest.TestCase):
    def test_a_bad_index_is_named_and_changes_no_row(self):
        message = f"input holds {ROWS} at position 70"
        for device in DEVICES:
            bag, (index, offsets, grad) = bag_of(ht.RowwiseAdagrad(), device), batch(0, device)
            index[70], old = ROWS, bag.weight.clone()
            if device == "cuda":  # each pass reports it later
                bag(index, offsets).backward(grad)
                self.assertRaisesRegex(heddle.Error, message, heddle.check)
                self.assertRaisesRegex(heddle.Error, message, heddle.check)
            else:
                self.assertRaisesRegex(heddle.Error, message, bag, index, offsets)
            self.assertTrue(torch.equal(bag.weight, old))
            self.assertFalse(bag.moment.any())

    def test_weights_get_no_gradient_from_a_table_that_was_overwritten(self):
        bag, (index, offsets, grad) = (
            bag_of(ht.RowwiseAdagrad(), "cpu", padding_idx=7),
            batch(0, "cpu"),
        )
        pooled = bag(index, offsets, torch.ones(len(index), requires_grad=True))
        pooled.backward(grad, retain_graph=True)
        self.assertRaisesRegex(heddle.Error, "has been written to since", pooled.backward, grad)
        self.assertEqual(bag.step.item(), 1)

    def test_bad_options_and_arguments_are_named(self):
        rule, (index, offsets, _) = ht.RowwiseAdagrad, batch(0, "cpu")
        sums, means, frozen = (bag_of(None, "cpu", mode) for mode in ("sum", "mean", "sum"))
        frozen.optimizer = rule()
        for message, call in {
            "num_embeddings must be an integer from 1": lambda: type(sums)(0, 4, optimizer=None),
            "needs the mode 'sum' or 'mean', not 'max'": lambda: bag_of(rule(), "cpu", "max"),
            "dtype must be torch.bfloat16 or": lambda: bag_of(None, "cpu", dtype=torch.half),
            "padding_idx must be .* -200 to 199": lambda: bag_of(None, "cpu", padding_idx=ROWS),
            "optimizer must be a RowwiseAdagrad": lambda: bag_of("adagrad", "cpu"),
            "lr must be a number from 0 .* but is nan": lambda: bag_of(rule(torch.nan), "cpu"),
            "eps must be a number from 1e-37": lambda: bag_of(rule(eps=0), "cpu"),
            "weight_decay needs decay=": lambda: bag_of(rule(weight_decay=1), "cpu"),
            "decay must be one of": lambda: bag_of(rule(decay="l1"), "cpu"),
            "not made with RowwiseAdagrad": lambda: frozen(index, offsets),
            "input must be int32 or int64": lambda: sums(index.float(), offsets),
            "input is on meta, but the module is on cpu": lambda: sums(index.to("meta"), offsets),
            "rank 1 with offsets, or rank 2 without": lambda: sums(index),
            "in the shape of the indices": lambda: sums(index, offsets, torch.ones(2)),
            "go with the mode 'sum'": lambda: means(index, offsets, index.float()),
            "runs backwards": lambda: sums(index, offsets.flip(0)),
        }.items():
            with self.subTest(message):
                self.assertRaisesRegex(heddle.Error, message, call)
