//! A kernel on buffers of exactly the size that it may touch, so that valgrind sees any access past them.

use vaterite_jit::{Error, InputColumn, Kernel, OutputColumn, Scalar, ScalarOp, ScalarType};

const TYPES: [ScalarType; 7] = [
    ScalarType::Boolean,
    ScalarType::Signed(1),
    ScalarType::Unsigned(2),
    ScalarType::Signed(4),
    ScalarType::Unsigned(8),
    ScalarType::Float(4),
    ScalarType::Float(8),
];

fn bytes(count: usize, byte: impl Fn(usize) -> u8) -> Box<[u8]> {
    (0..count).map(byte).collect()
}

fn bit(bits: &[u8], position: usize) -> bool {
    bits[position / 8] >> (position % 8) & 1 == 1
}

fn value(data_type: ScalarType, values: &[u8], row: usize) -> Vec<u8> {
    match data_type {
        ScalarType::Boolean => vec![bit(values, row).into()],
        _ => values[data_type.bytes_for(row)..data_type.bytes_for(row + 1)].to_vec(),
    }
}

#[test]
fn kept_rows_are_copied_at_every_length_and_offset() {
    for data_type in TYPES {
        let kernel =
            Kernel::compile(&[data_type, ScalarType::Boolean], Some(&Scalar::Input(1)), &[Scalar::Input(0)]).unwrap();
        for (rows, first) in [0, 1, 7, 8, 9, 64, 65].into_iter().flat_map(|rows| [0, 3, 8].map(|first| (rows, first))) {
            let bitmap = |pattern: u8| bytes(ScalarType::Boolean.bytes_for(first + rows), |_| pattern);
            let values = bytes(data_type.bytes_for(first + rows), |at| (at * 7 % 61) as u8);
            let (validity, passes) = (bitmap(0b1101_1011), bitmap(0b1011_1110));
            let inputs = [
                InputColumn { values: &values, first, validity: Some((&validity, first)) },
                InputColumn { values: &passes, first, validity: None },
            ];
            let mut copied = bytes(data_type.bytes_for(rows), |_| 0);
            let mut filled = bytes(ScalarType::Boolean.bytes_for(rows), |_| 0);
            let mut selection = vec![0; rows].into_boxed_slice();
            let mut outputs = [OutputColumn { values: &mut copied, validity: &mut filled }];
            let kept = kernel.run(&inputs, &mut outputs, &mut selection).unwrap().unwrap();

            let expected: Vec<u32> = (0..rows as u32).filter(|&row| bit(&passes, first + row as usize)).collect();
            assert_eq!(selection[..kept], expected);
            for (position, row) in expected.into_iter().map(|row| first + row as usize).enumerate() {
                let actual = bit(&filled, position).then(|| value(data_type, &copied, position));
                assert_eq!(actual, bit(&validity, row).then(|| value(data_type, &values, row)), "{data_type:?}");
            }
        }
    }
}

#[test]
fn a_short_buffer_is_refused_and_an_overflow_is_a_fault() {
    let doubled = Scalar::Binary(ScalarOp::Add, Box::new([Scalar::Input(0), Scalar::Input(0)]));
    let kernel = Kernel::compile(&[ScalarType::Signed(1)], None, &[doubled]).unwrap();
    let run = |values: &[u8], room: usize| {
        let (mut sums, mut filled) = (bytes(room, |_| 0), bytes(1, |_| 0));
        let mut outputs = [OutputColumn { values: &mut sums, validity: &mut filled }];
        let kept = kernel.run(&[InputColumn { values, first: 0, validity: None }], &mut outputs, &mut [0; 2]);
        kept.map(|kept| kept.map(|_| sums.to_vec()))
    };
    assert_eq!(run(&[3, 63], 2), Ok(Some(vec![6, 126])));
    assert_eq!(run(&[3, 64], 2), Ok(None));
    assert!(matches!(run(&[3, 4], 1), Err(Error::Malformed(_))));
    assert!(matches!(run(&[3], 2), Err(Error::Malformed(_))));
}
