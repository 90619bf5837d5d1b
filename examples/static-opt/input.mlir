func.func @square_of_double(%x: i32) -> i32 {
  %first = arith.addi %x, %x : i32
  %second = arith.addi %x, %x : i32
  %unused = arith.subi %first, %x : i32
  %square = arith.muli %first, %second : i32
  return %square : i32
}

func.func @identity(%x: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %unused = arith.xori %x, %zero : i32
  %same = arith.addi %x, %zero : i32
  return %same : i32
}
