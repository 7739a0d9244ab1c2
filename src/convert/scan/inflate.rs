//! Inflating on one thread while another parses.

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{Receiver, Sender, channel, sync_channel};

use crate::error::Result;

const BLOCK_BYTES: usize = 1 << 18;
const BLOCKS_AHEAD: usize = 32;

/// Calls `consume` with the bytes of `source`, which another thread reads meanwhile.
pub(super) fn read_ahead(
    source: &mut (dyn Read + Send),
    consume: &mut dyn FnMut(&mut dyn Read) -> Result<()>,
) -> Result<()> {
    let (send_full, full) = sync_channel(BLOCKS_AHEAD);
    let (send_spent, spent) = channel::<Vec<u8>>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            loop {
                let mut block = spent.try_recv().unwrap_or_default();
                block.resize(BLOCK_BYTES, 0);
                let filled = fill(source, block);
                let is_last = !filled.as_ref().is_ok_and(|block| block.len() == BLOCK_BYTES);
                if send_full.send(filled).is_err() || is_last {
                    return;
                }
            }
        });
        consume(&mut Blocks { current: Cursor::default(), full, send_spent })
    })
}

fn fill(source: &mut dyn Read, mut block: Vec<u8>) -> io::Result<Vec<u8>> {
    let mut length = 0;
    while length < block.len() {
        match source.read(&mut block[length..])? {
            0 => block.truncate(length),
            count => length += count,
        }
    }
    Ok(block)
}

struct Blocks {
    current: Cursor<Vec<u8>>,
    full: Receiver<io::Result<Vec<u8>>>,
    send_spent: Sender<Vec<u8>>,
}

impl Read for Blocks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64
            && let Ok(block) = self.full.recv()
        {
            let spent = std::mem::replace(&mut self.current, Cursor::new(block?));
            // The other thread has no use for it after its last block.
            let _ = self.send_spent.send(spent.into_inner());
        }
        self.current.read(buffer)
    }
}
