package dev.bellows.plugin

import java.lang.reflect.Modifier
import java.net.JarURLConnection
import java.util.Collections

import scala.collection.mutable

import org.apache.xbean.asm9.{ClassReader, ClassVisitor, MethodVisitor, Opcodes, Type}

/**
 * Checks that this Spark has every class and method that the plugin calls, and no abstract method
 * that it leaves out. The JVM would notice only in the middle of some query.
 */
private[bellows] object LinkageCheck {
  private def load(name: String) =
    Class.forName(name.replace('/', '.'), false, getClass.getClassLoader)

  def firstFault: Option[String] =
    try {
      val jar = getClass
        .getResource("LinkageCheck.class")
        .openConnection()
        .asInstanceOf[JarURLConnection]
        .getJarFile
      val calls = mutable.LinkedHashSet.empty[(String, String)]
      val own =
        Collections.list(jar.entries).toArray(Array.empty[java.util.jar.JarEntry]).toSeq.collect {
          case entry if entry.getName.matches("(?!.*/(shaded|proto)/).*/bellows/.*\\.class") =>
            new ClassReader(jar.getInputStream(entry))
              .accept(new Methods(calls), ClassReader.SKIP_DEBUG)
            load(entry.getName.stripSuffix(".class"))
        }
      val members = mutable.Map.empty[Class[_], Set[String]]
      def has(kind: Class[_], member: String): Boolean = kind != null &&
        (members.getOrElseUpdate(kind, declared(kind))(member) || !member.startsWith("<init>") &&
          (kind.getInterfaces.exists(has(_, member)) || has(kind.getSuperclass, member)))
      val missing = calls.collectFirst {
        case (owner, member) if !has(load(owner), member) => s"$owner has no $member"
      }
      missing.orElse(
        own
          .filterNot(kind => Modifier.isAbstract(kind.getModifiers))
          .flatMap(_.getMethods)
          .collectFirst {
            case method if Modifier.isAbstract(method.getModifiers) => s"it has added $method"
          })
    } catch { case fault @ (_: LinkageError | _: ClassNotFoundException) => Some(fault.toString) }

  /** Reflection would load every type that a class's methods name, and Spark lacks some of those. */
  private def declared(kind: Class[_]): Set[String] =
    if (!kind.getName.startsWith("org.apache.")) {
      kind.getDeclaredMethods.map(own => own.getName + Type.getMethodDescriptor(own)).toSet
    } else {
      val file = kind.getResourceAsStream(s"/${Type.getInternalName(kind)}.class")
      val found = new Methods(mutable.Set.empty)
      try new ClassReader(file).accept(found, ClassReader.SKIP_CODE)
      finally file.close()
      found.declared.toSet
    }

  private final class Methods(calls: mutable.Set[(String, String)])
      extends ClassVisitor(Opcodes.ASM9) {
    val declared: mutable.Set[String] = mutable.Set.empty

    override def visitMethod(
        access: Int,
        name: String,
        types: String,
        generic: String,
        thrown: Array[String]): MethodVisitor = {
      declared += name + types
      new MethodVisitor(Opcodes.ASM9) {
        override def visitMethodInsn(
            code: Int,
            owner: String,
            name: String,
            types: String,
            isInterface: Boolean): Unit =
          if (owner.startsWith("org/apache/")) calls += ((owner, name + types))
      }
    }
  }
}
