use super::lanes::{exp, to_bf16};
use super::*;

fn random(count: usize, seed: u64) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| from_bf16(to_bf16(rng.f32() - rng.f32()))).collect()
}

fn bytes(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|&value| to_bf16(value).to_le_bytes()).collect()
}

fn relative_error(found: &[f32], exact: &[f32]) -> f32 {
    assert_eq!(found.len(), exact.len());
    let missed: f32 = found.iter().zip(exact).map(|(a, b)| (a - b).powi(2)).sum();
    (missed / exact.iter().map(|x| x * x).sum::<f32>()).sqrt()
}

fn dot(one: &[f32], other: &[f32]) -> f32 {
    one.iter().zip(other).map(|(a, b)| a * b).sum()
}

#[test]
fn every_instruction_set_quantises_alike_and_closely() {
    let mut weights = random(32 * 96, 1);
    weights[..32].fill(0.0);
    weights[32..64].fill(0.5);
    let tiles = matrix::quantise(Simd::Portable, &bytes(&weights), 96);
    let matrix = Matrix { tiles: &tiles, columns: 96 };
    let stored: Vec<_> = (0..32).flat_map(|row| matrix.row(row)).collect();
    assert_eq!(stored[..64], weights[..64]);
    assert!(relative_error(&stored, &weights) < 0.07);
    for simd in Simd::available() {
        let same = matrix::quantise(simd, &bytes(&weights), 96);
        assert_eq!(bytemuck::cast_slice::<_, u8>(&same), bytemuck::cast_slice::<_, u8>(&tiles));
    }
}

#[test]
fn every_instruction_set_gives_the_same_right_product() {
    let mut weights = random(32 * 96, 2);
    let mut values = random(19 * 96, 3);
    // The largest sum that a run can have.
    weights[..32].fill(1.0);
    weights[0] = -1.0;
    values[..32].fill(-1.0);
    let tiles = matrix::quantise(Simd::Portable, &bytes(&weights), 96);
    let matrix = Matrix { tiles: &tiles, columns: 96 };
    let rows: Vec<Vec<_>> = (0..32).map(|row| matrix.row(row).collect()).collect();
    let exact: Vec<_> =
        values.chunks(96).flat_map(|input| rows.iter().map(|row| dot(row, input))).collect();
    let inputs = Inputs::new(&values, 96);
    let portable = matrix.times(Simd::Portable, &inputs);
    assert!(relative_error(&portable, &exact) < 0.01);
    for simd in Simd::available() {
        assert_eq!(matrix.times(simd, &inputs), portable, "{simd:?}");
    }
}

#[test]
fn attention_is_a_softmax_over_earlier_positions_only() {
    let (keys, values, asked) = (random(30 * HEAD, 4), random(30 * HEAD, 5), random(512, 6));
    let mut pages = Vec::new();
    for (position, (key, value)) in keys.chunks(HEAD).zip(values.chunks(HEAD)).enumerate() {
        attention::store(&mut pages, position, key, value);
    }
    for positions in [1, 16, 21] {
        let answer = |query| {
            let weight = |key| (dot(query, key) / (HEAD as f32).sqrt()).exp();
            let weights: Vec<_> = keys.chunks(HEAD).take(positions).map(weight).collect();
            let column = |d| values[d..].iter().step_by(HEAD).copied().collect::<Vec<_>>();
            let total: f32 = weights.iter().sum();
            (0..HEAD).map(|d| dot(&weights, &column(d)) / total).collect::<Vec<_>>()
        };
        let exact: Vec<_> = asked.chunks(HEAD).flat_map(answer).collect();
        for simd in Simd::available() {
            let mut queries = [[0.0; HEAD]; GROUP];
            queries.as_flattened_mut().copy_from_slice(&asked);
            simd.run(Attend { queries: &mut queries, pages: &pages, positions });
            assert!(relative_error(queries.as_flattened(), &exact) < 1e-4, "{simd:?}");
        }
    }
}

#[test]
fn exp_is_close_over_its_range() {
    for x in (-500..800).map(|tenths| tenths as f32 / 10.0) {
        assert!((exp(x) / x.exp() - 1.0).abs() < 2e-5, "{x}");
    }
}
