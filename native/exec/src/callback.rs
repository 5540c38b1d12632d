//! Hands a call's arguments to the host as Spark's `UnsafeRow`s, a chunk at a time.

use arrow_array::cast::AsArray;
use bellows_expr::{Callback, Request, Response};
use bellows_memory::meter;
use bellows_plan::{DataType, Metric, Physical, Value};
use bellows_vector::{BATCH_ROWS, Batch, concat, repeat, unsafe_rows, values};

use crate::HostCall;
use crate::context::Context;

impl Callback for Context {
    fn evaluate(&self, request: Request) -> Option<Response> {
        let Request { site, args, types, faulty, result, is_deferred, stops } = request;
        let functions = self.host.functions.as_ref()?;
        let metric = if is_deferred { Metric::Deferrals } else { Metric::Callbacks };
        self.of(site.operator).add(metric, args.rows);
        let layouts: Vec<_> = types.iter().map(DataType::physical).collect();
        let types = [result.clone(), DataType::Int];
        let (mut answers, mut done) = (Vec::new(), 0);
        while done < args.rows {
            let chunk =
                unsafe_rows(&args.slice(done, BATCH_ROWS.min(args.rows - done)), &layouts, 0);
            let mut call =
                HostCall { site, rows: Vec::new(), ends: Vec::new(), faulty: Vec::new(), stops };
            for row in chunk.columns[0].as_binary_view().bytes_iter() {
                call.rows.extend_from_slice(row);
                call.ends.push(call.rows.len() as i32);
            }
            let own = faulty.iter().filter(|(row, _)| (done..done + chunk.rows).contains(row));
            call.faulty.extend(own.flat_map(|&(row, column)| [(row - done) as i32, column as i32]));
            let answer = meter::uninterrupted(|| functions.evaluate(&call, &types)).ok()?;
            meter::check(0);
            done += Some(answer.rows).filter(|rows| (1..=chunk.rows).contains(rows))?;
            let has_raised = values::<i32>(&answer.columns[1])[answer.rows - 1] != 0;
            answers.push(answer);
            if stops && has_raised {
                let rest = [(Value::Null, result.physical()), (Value::Integer(-1), Physical::I32)];
                let rows = args.rows - std::mem::replace(&mut done, args.rows);
                answers.push(Batch {
                    columns: rest.map(|(value, physical)| repeat(&value, physical, rows)).into(),
                    rows,
                });
            }
        }
        let mut answer =
            if answers.len() == 1 { answers.remove(0) } else { concat(&types, answers) };
        let outcomes = values::<i32>(&answer.columns[1]).iter().enumerate();
        let raised = outcomes.filter(|(_, outcome)| **outcome != 0);
        let raised =
            raised.map(|(row, outcome)| (row, usize::try_from(outcome - 1).ok())).collect();
        Some(Response { values: answer.columns.remove(0), raised })
    }
}
